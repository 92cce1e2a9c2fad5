package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"example.com/shop-tools/toolkit"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type selfTestInput struct {
	Action string `json:"action" jsonschema:"echo, wait, fail or crash"`
	Value  int64  `json:"value,omitempty"`
	Text   string `json:"text,omitempty"`
}

// addSelfTest adds a tool for cortex-host's own tests, which misbehaves on request. Leave it out of your copy.
func addSelfTest(service *toolkit.Service) {
	if os.Getenv("TOOLS_SELF_TEST") == "" {
		return
	}
	tool := &toolkit.Tool{Name: "selfTest", Description: "Echo, wait, fail or crash."}
	toolkit.AddTool(service, tool, func(ctx context.Context, input selfTestInput, run *toolkit.Run) (map[string]any, error) {
		switch input.Action {
		case "wait":
			log.Print("began waiting")
			<-ctx.Done()
			log.Print("stopped waiting")
			return nil, ctx.Err()
		case "fail", "failEarly":
			return nil, status.Error(codes.InvalidArgument, "the password is swordfish")
		case "crash":
			panic("the password is swordfish")
		}
		return map[string]any{
			"value":      input.Value,
			"textLength": len(input.Text),
			"seen":       []string{run.GetAgentName(), run.GetThreadId(), run.GetUserId(), run.GetToolCallId(), run.GetToken()},
			"context":    json.RawMessage(run.GetContextJson()),
		}, nil
	})
}
