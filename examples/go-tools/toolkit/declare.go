// Package toolkit serves typed Go functions as a cortex.tool.v1 service. Copy it as it is.
package toolkit

import (
	"context"
	"encoding/json"
	"fmt"

	toolv1 "example.com/shop-tools/gen/cortex/tool/v1"
	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/grpc/codes"
)

// Run is the agent's run that a call belongs to.
type Run = toolv1.Run

// Tool is a tool's name, description and flags. AddTool fills in its schemas.
type Tool = toolv1.Tool

// User is whose token it is. Claims is anything that marshals to a JSON object.
type User struct {
	ID     string
	Claims any
}

// Service holds what has been declared.
type Service struct {
	manifest  toolv1.DescribeResponse
	tools     map[string]func(context.Context, string, *Run) (any, error)
	variables map[string]func(context.Context, *Run) (any, error)
	identify  func(context.Context, string) (*User, error)
	lookUp    func(context.Context, string, json.RawMessage) (*User, error)
	notify    func(context.Context, *Run) error
}

// New returns a service that offers nothing yet.
func New() *Service {
	return &Service{
		tools:     map[string]func(context.Context, string, *Run) (any, error){},
		variables: map[string]func(context.Context, *Run) (any, error){},
	}
}

// AddTool declares a tool whose schemas come from In and Out. It panics if they have none.
func AddTool[In, Out any](service *Service, tool *Tool, handle func(context.Context, In, *Run) (Out, error)) {
	tool.InputSchemaJson = string(must(json.Marshal(must(jsonschema.For[In](nil)))))
	tool.OutputSchemaJson = string(must(json.Marshal(must(jsonschema.For[Out](nil)))))
	service.manifest.Tools = append(service.manifest.Tools, tool)
	service.tools[tool.GetName()] = func(ctx context.Context, inputJSON string, run *Run) (any, error) {
		var input In
		if err := json.Unmarshal([]byte(inputJSON), &input); err != nil {
			return nil, InvalidRequest("input: %.300v", err)
		}
		return handle(ctx, input, run)
	}
}

// AddVariable declares a value for agents' prompts.
func AddVariable[T string | bool | int | int64 | float64](
	service *Service, name, description string, example T, resolve func(context.Context, *Run) (T, error),
) {
	kind := toolv1.VariableType_VARIABLE_TYPE_NUMBER
	switch any(example).(type) {
	case string:
		kind = toolv1.VariableType_VARIABLE_TYPE_STRING
	case bool:
		kind = toolv1.VariableType_VARIABLE_TYPE_BOOLEAN
	}
	service.manifest.Variables = append(service.manifest.Variables, &toolv1.Variable{
		Name: name, Description: description, Type: kind, ExampleJson: string(must(json.Marshal(example))),
	})
	service.variables[name] = func(ctx context.Context, run *Run) (any, error) { return resolve(ctx, run) }
}

// IdentifyUsers serves Cortex's /verify and the gateway's tool_service resolver. A nil user means a bad token.
func (service *Service) IdentifyUsers(identify func(ctx context.Context, token string) (*User, error)) {
	service.manifest.VerifiesTokens, service.manifest.ResolvesUsers, service.identify = true, true, identify
}

// LookUpUsers gives a user's claims as they are now, for MCP and the console. A nil user has no access any more.
func (service *Service) LookUpUsers(lookUp func(ctx context.Context, id string) (*User, error)) {
	service.LookUpPeople(func(ctx context.Context, id string, _ json.RawMessage) (*User, error) { return lookUp(ctx, id) })
}

// LookUpPeople is LookUpUsers where two tenants may have one id: it also gets the claims that the user signed in with.
func (service *Service) LookUpPeople(lookUp func(ctx context.Context, id string, claims json.RawMessage) (*User, error)) {
	service.manifest.ResolvesSubjects, service.lookUp = true, lookUp
}

// OnApprovalRequested is told when a call waits for a person's approval. The event is the run's ContextJson.
func (service *Service) OnApprovalRequested(notify func(context.Context, *Run) error) {
	service.manifest.ReceivesApprovalRequests, service.notify = true, notify
}

// VerifiedClaim decodes one claim of the user's token. ok is false unless the gateway verified one of that type.
func VerifiedClaim[T any](run *Run, name string) (value T, ok bool) {
	// Not a struct, whose fields would also match a claim that differs only in case.
	var claims map[string]json.RawMessage
	var found *T
	if json.Unmarshal([]byte(run.GetClaimsJson()), &claims) != nil || json.Unmarshal(claims[name], &found) != nil || found == nil {
		return value, false
	}
	return *found, true
}

// A refusal is the only error whose message reaches the agent.
type refusal struct {
	code    codes.Code
	message string
}

func (r refusal) Error() string { return r.message }

// InvalidRequest says that the input is wrong. Say what would work.
func InvalidRequest(format string, args ...any) error {
	return refusal{codes.InvalidArgument, fmt.Sprintf(format, args...)}
}

// Forbidden says that this user may not do this.
func Forbidden(format string, args ...any) error {
	return refusal{codes.PermissionDenied, fmt.Sprintf(format, args...)}
}

// Unsupported says that the request is understood, but cannot be done.
func Unsupported(format string, args ...any) error {
	return refusal{codes.FailedPrecondition, fmt.Sprintf(format, args...)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
