package toolkit

import (
	"context"
	"encoding/json"

	toolv1 "example.com/shop-tools/gen/cortex/tool/v1"
	"google.golang.org/grpc/codes"
)

type rpc struct {
	toolv1.UnimplementedToolServiceServer
	*Service
}

func (r rpc) Describe(context.Context, *toolv1.DescribeRequest) (*toolv1.DescribeResponse, error) {
	return &r.manifest, nil
}

func (r rpc) ResolveVariables(ctx context.Context, request *toolv1.ResolveVariablesRequest) (*toolv1.ResolveVariablesResponse, error) {
	values := map[string]any{}
	for name, resolve := range r.variables {
		value, err := resolve(ctx, request.GetRun())
		if err != nil {
			return nil, err
		}
		values[name] = value
	}
	encoded, err := json.Marshal(values)
	return &toolv1.ResolveVariablesResponse{ValuesJson: string(encoded)}, err
}

func (r rpc) CallTool(ctx context.Context, request *toolv1.CallToolRequest) (*toolv1.CallToolResponse, error) {
	tool, ok := r.tools[request.GetName()]
	if !ok {
		return nil, refusal{codes.NotFound, "There is no such tool."}
	}
	output, err := tool(ctx, request.GetInputJson(), request.GetRun())
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(output)
	return &toolv1.CallToolResponse{OutputJson: string(encoded)}, err
}

func (r rpc) VerifyToken(ctx context.Context, request *toolv1.VerifyTokenRequest) (*toolv1.VerifyTokenResponse, error) {
	user, err := r.identify(ctx, request.GetToken())
	if user == nil || err != nil {
		return &toolv1.VerifyTokenResponse{}, err
	}
	if user.Claims == nil {
		return &toolv1.VerifyTokenResponse{Subject: user.ID}, nil
	}
	claims, err := json.Marshal(user.Claims)
	return &toolv1.VerifyTokenResponse{Subject: user.ID, ClaimsJson: string(claims)}, err
}

func (r rpc) ResolveUser(ctx context.Context, request *toolv1.ResolveUserRequest) (*toolv1.ResolveUserResponse, error) {
	user, err := r.VerifyToken(ctx, &toolv1.VerifyTokenRequest{Token: request.GetToken()})
	if err == nil && user.GetSubject() == "" {
		err = Forbidden("Sign in again.")
	}
	return &toolv1.ResolveUserResponse{ClaimsJson: user.GetClaimsJson()}, err
}

func (r rpc) ResolveSubject(ctx context.Context, request *toolv1.ResolveSubjectRequest) (*toolv1.ResolveSubjectResponse, error) {
	user, err := r.lookUp(ctx, request.GetSubject(), json.RawMessage(request.GetClaimsJson()))
	if err != nil {
		return nil, err
	}
	if user == nil {
		return nil, Forbidden("There is no such user.")
	}
	if user.Claims == nil {
		return &toolv1.ResolveSubjectResponse{}, nil
	}
	claims, err := json.Marshal(user.Claims)
	return &toolv1.ResolveSubjectResponse{ClaimsJson: string(claims)}, err
}

func (r rpc) NotifyApprovalRequested(ctx context.Context, request *toolv1.NotifyApprovalRequestedRequest) (*toolv1.NotifyApprovalRequestedResponse, error) {
	return &toolv1.NotifyApprovalRequestedResponse{}, r.notify(ctx, request.GetRun())
}
