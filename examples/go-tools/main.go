// A shop's tools for cortex-host. Run it with `TOOLS_KEY=… go run .`
package main

import (
	"context"
	"log"

	"example.com/shop-tools/toolkit"
)

//go:generate buf generate

type order struct {
	tenant     int64
	Number     string `json:"number"`
	Status     string `json:"status"`
	TotalCents int64  `json:"totalCents"`
}

var orders = []order{
	{1, "SO-1042", "shipped", 12900},
	{1, "SO-1043", "pending", 4300},
	{2, "SO-2001", "shipped", 7800},
}

type findOrderInput struct {
	Number string `json:"number" jsonschema:"The order's number, such as SO-1042"`
}

// findOrder looks only among the orders of the user's own tenant.
func findOrder(_ context.Context, input findOrderInput, run *toolkit.Run) (*order, error) {
	tenant, ok := toolkit.VerifiedClaim[int64](run, "tenant_id")
	if !ok {
		return nil, toolkit.Forbidden("Only a signed-in user has orders.")
	}
	for _, found := range orders {
		if found.tenant == tenant && found.Number == input.Number {
			return &found, nil
		}
	}
	return nil, nil
}

type refundInput struct {
	Number      string `json:"number" jsonschema:"The order's number"`
	AmountCents int64  `json:"amountCents" jsonschema:"How much to pay back"`
}

type refunded struct {
	RefundedCents int64 `json:"refundedCents"`
}

func refund(ctx context.Context, input refundInput, run *toolkit.Run) (refunded, error) {
	found, err := findOrder(ctx, findOrderInput{input.Number}, run)
	switch {
	case err != nil:
		return refunded{}, err
	case found == nil:
		return refunded{}, toolkit.InvalidRequest("There is no such order.")
	case found.Status != "shipped":
		return refunded{}, toolkit.Unsupported("Only a shipped order can be refunded.")
	case input.AmountCents < 1 || input.AmountCents > found.TotalCents:
		return refunded{}, toolkit.InvalidRequest("Refund from 1 to %d cents.", found.TotalCents)
	}
	return refunded{input.AmountCents}, nil
}

// session stands for a look in your session store.
func session(ctx context.Context, token string) (*toolkit.User, error) {
	if token != "sample-session" {
		return nil, nil
	}
	return account(ctx, "sample-user")
}

// account stands for a look in your table of users.
func account(_ context.Context, id string) (*toolkit.User, error) {
	if id != "sample-user" {
		return nil, nil
	}
	return &toolkit.User{ID: id, Claims: map[string]any{"sub": id, "tenant_id": 1}}, nil
}

func main() {
	service := toolkit.New()
	toolkit.AddVariable(service, "userName", "The signed-in user", "guest",
		func(_ context.Context, run *toolkit.Run) (string, error) {
			if run.GetUserId() == "" {
				return "guest", nil
			}
			return run.GetUserId(), nil
		})
	toolkit.AddVariable(service, "refundDays", "How many days a customer has to ask for a refund", 30,
		func(context.Context, *toolkit.Run) (int, error) { return 30, nil })
	toolkit.AddTool(service, &toolkit.Tool{
		Name: "findOrder", Description: "Find an order by its number.", ReadOnly: true,
	}, findOrder)
	toolkit.AddTool(service, &toolkit.Tool{
		Name: "refund", Description: "Pay back part or all of a shipped order.", RequiresApproval: true,
	}, refund)
	service.IdentifyUsers(session)
	service.LookUpUsers(account)
	service.OnApprovalRequested(func(_ context.Context, run *toolkit.Run) error {
		log.Printf("approval requested in thread %s", run.GetThreadId())
		return nil
	})
	addSelfTest(service)
	if err := service.Serve("go-tools"); err != nil {
		log.Fatal(err)
	}
}
