package server

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxConns bounds memory. Further callers wait in the kernel's queue, and none is turned away.
	maxConns = 1024
	// patience is how long a caller may keep us waiting while others need its place.
	patience = 5 * time.Second
)

// A gate bounds the open connections. When it is full, the connection that has
// stalled longest makes room. It never looks at addresses, so a rack behind one fares like any other callers.
type gate struct {
	net.Listener
	// left wakes an Accept that waits for room.
	left    chan struct{}
	crowded atomic.Bool

	mu   sync.Mutex
	open map[*gatedConn]struct{}
}

func newGate(l net.Listener) *gate {
	return &gate{Listener: l, left: make(chan struct{}, 1), open: map[*gatedConn]struct{}{}}
}

func (g *gate) Accept() (net.Conn, error) {
	conn, err := g.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &gatedConn{Conn: conn, gate: g}
	defer g.crowded.Store(false)
	for !g.enter(c) {
		g.crowded.Store(true)
		if stalled := g.slowest(); stalled != nil {
			_ = stalled.Close()
			continue
		}
		select {
		case <-g.left:
		case <-time.After(patience / 50):
		}
	}
	return c, nil
}

func (g *gate) enter(c *gatedConn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.open) >= maxConns {
		return false
	}
	c.reading.start()
	g.open[c] = struct{}{}
	return true
}

func (g *gate) slowest() (slowest *gatedConn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	longest := patience
	for c := range g.open {
		if stall := max(c.reading.elapsed(), c.writing.elapsed()); stall > longest {
			slowest, longest = c, stall
		}
	}
	return slowest
}

type gatedConn struct {
	net.Conn
	gate *gate
	// reading runs until a request has arrived whole, however it trickles in.
	reading, writing stopwatch
}

func (c *gatedConn) Write(p []byte) (int, error) {
	c.writing.start()
	defer c.writing.stop()
	return c.Conn.Write(p)
}

func (c *gatedConn) Close() error {
	c.gate.mu.Lock()
	delete(c.gate.open, c)
	c.gate.mu.Unlock()
	select {
	case c.gate.left <- struct{}{}:
	default:
	}
	return c.Conn.Close()
}

type stopwatch struct{ started atomic.Pointer[time.Time] }

func (s *stopwatch) start() { s.started.Store(new(time.Now())) }
func (s *stopwatch) stop()  { s.started.Store(nil) }

func (s *stopwatch) elapsed() time.Duration {
	if started := s.started.Load(); started != nil {
		return time.Since(*started)
	}
	return 0
}

type connKey struct{}

// watch has server tell the gate when a connection waits for its caller, and when for us.
func (g *gate) watch(server *http.Server) {
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := r.Context().Value(connKey{}).(*gatedConn)
		defer conn.reading.start()
		if conn.reading.stop(); r.ContentLength != 0 {
			conn.reading.start()
			r = r.WithContext(r.Context())
			r.Body = watchedBody{r.Body, conn}
		}
		if g.crowded.Load() { // so that busy callers take turns too
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

type watchedBody struct {
	io.ReadCloser
	conn *gatedConn
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.conn.reading.stop()
	}
	return n, err
}
