// Package unixrpc sets up gRPC for the Unix sockets of the device plugin API.
package unixrpc

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// maxMessage is far above the kubelet's limit, so that a list too long for it is read and
	// explained, and does not end a vendor's stream.
	maxMessage = 256 << 20
	// window is the size of HTTP/2's flow control window. It takes the longest list in one piece.
	// It is fixed, because gRPC would otherwise send pings with every call to find a better size.
	window = 8 << 20
)

// Dial connects to the socket at path, once. The client never reconnects, because whatever answers
// there later is another process, which must register first.
func Dial(ctx context.Context, path string) (*grpc.ClientConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	unused := make(chan net.Conn, 1)
	unused <- conn
	client, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			select {
			case conn := <-unused:
				return conn, nil
			default:
				return nil, errors.New("the connection has ended")
			}
		}),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	client.Connect()
	return client, nil
}

// NewServer returns a server whose Stop waits for its handlers.
func NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.WaitForHandlers(true),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window))...)
}
