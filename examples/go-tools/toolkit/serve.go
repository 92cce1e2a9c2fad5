package toolkit

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	toolv1 "example.com/shop-tools/gen/cortex/tool/v1"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
)

const maxRequestBytes = 16 << 20

// Serve listens on TOOLS_LISTEN, for callers with TOOLS_KEY, until SIGTERM or Ctrl-C. name is for traces.
func (service *Service) Serve(name string) error {
	key := os.Getenv("TOOLS_KEY")
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(os.Getenv("TOOLS_LISTEN"), "127.0.0.1:50052"))
	if err != nil {
		return err
	}
	if key == "" && os.Getenv("TOOLS_CLIENT_CA") == "" && !address.IP.IsLoopback() {
		return fmt.Errorf("a tool service believes its caller, so it needs a key or mutual TLS to listen on %s", address)
	}
	transport, err := transportSecurity()
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	stopping, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	traces, err := startTracing(stopping, name)
	if err != nil {
		return err
	}
	server := grpc.NewServer(
		grpc.Creds(transport),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.StatsHandler(otelgrpc.NewServerHandler()),
		grpc.ChainUnaryInterceptor(requireKey(key), hideFailures),
	)
	toolv1.RegisterToolServiceServer(server, rpc{Service: service})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	context.AfterFunc(stopping, server.GracefulStop)
	log.Printf("the tool service listens on %s", listener.Addr())
	return errors.Join(server.Serve(listener), traces.Shutdown(context.Background()))
}

func requireKey(key string) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		offered := strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
		isOpen := key == "" || strings.HasPrefix(info.FullMethod, "/grpc.health.v1.Health/")
		if !isOpen && subtle.ConstantTimeCompare([]byte(offered), []byte("Bearer "+key)) != 1 {
			return nil, status.Error(codes.Unauthenticated, "The tool service's key is wrong or missing.")
		}
		return next(ctx, request)
	}
}

// hideFailures logs a panic or an error, such as another service's status, instead of passing it to the agent.
func hideFailures(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		var refused refusal
		if errors.As(err, &refused) {
			err = status.Error(refused.code, refused.message)
		} else if err != nil && strings.HasPrefix(info.FullMethod, "/cortex.") {
			log.Printf("%s failed: %v", info.FullMethod, err)
			err = status.Error(codes.Internal, "A handler failed. The tool service's log says why.")
		}
	}()
	return next(ctx, request)
}
