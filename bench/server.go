package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

const method = "Each case has its own server and store, and 64 connections unless it says otherwise. " +
	"The load generator and the receiver share the cores with them; CPU is that of the server plus Redis. " +
	"Every reverse_proxy keeps up to 128 connections alive. The `gate` cases are followed by one, and the `direct` ones have `deliver`. " +
	"Redis persists nothing for inline cases, the baseline's included, and syncs every write for the queue, with log rewrites off. " +
	"The embedded store always syncs. " +
	"The gate writes its log line to a file, except in the `unlogged` cases; the baseline and nginx log nothing. " +
	"Rate, median latency and CPU are taken relative to the first case in each round, and then the median of that. " +
	"Spread is the range of the rounds' rates over their median."

type storeKind string

const (
	onRedis  storeKind = "redis"
	embedded storeKind = "embedded"
)

// gateName is also the name under which the store benchmarks fill a store.
const gateName = "bench"

const proxyArguments = "{$RECEIVER} {\ntransport http {\nkeepalive_idle_conns_per_host 128\n}\n}\n"

const (
	proxyRoute    = "reverse_proxy " + proxyArguments
	baselineRoute = "baseline {$SECRET} {$REDIS}\n" + proxyRoute
)

func gateDirective(options ...string) string {
	return "webhook_gate standard-webhooks {\nname " + gateName + "\n" + strings.Join(options, "\n") + "\n}\n"
}

const secretOption = "secret {$SECRET}"

func inlineRoute(options ...string) string {
	return gateDirective(append(options, secretOption)...) + proxyRoute
}

const deliverOption = "deliver {$RECEIVER}"

func directRoute(options ...string) string {
	return gateDirective(append(options, secretOption, deliverOption)...)
}

func queueBlock(name string, options ...string) string {
	return "queue " + name + " {\n" + strings.Join(append(options, deliverOption, "max_size 64GiB"), "\n") + "\n}"
}

func queueRoute(options ...string) string {
	return gateDirective(secretOption, queueBlock("", options...))
}

type protocol int

const (
	plainHTTP protocol = iota
	overTLS
	overHTTP2
)

// setup describes a server.
type setup struct {
	route string
	// nginx runs the peer in place of Caddy, and needs no route.
	nginx bool
	// store is empty for a route that needs none. filled, if set, stands in for a new one.
	store  storeKind
	filled *testrig.Store
	// queued makes Redis durable.
	queued, paused bool
	// fanOut is how many queues get each event, if more than one does. The rate is then that of deliveries.
	fanOut int
	// These make the embedded store's syncs, and the round trips to Redis, slower.
	syncDelay, redisDelay time.Duration
	unlogged              bool
	// protocol is what the senders speak, and receiver is how the gate reaches the sink.
	protocol protocol
	receiver socket
	// tenants is how many secret files there are in {$TENANTS}.
	tenants int
	// connections is 64 if left out.
	connections int
}

// server is a running Caddy, or nginx, with its store, its receiver and the connections to it.
type server struct {
	setup
	tb        testrig.TB
	caddy     *testrig.Caddy
	redis     *testrig.Redis
	sink      *sink
	senders   []sender
	admin     *admin.Client
	startedIn time.Duration
	port      int
	// processes are those that do the server's work, apart from Redis.
	processes func() []int
}

func newStore(tb testrig.TB, kind storeKind, durable bool) *testrig.Store {
	switch {
	case kind == embedded:
		return new(testrig.EmbeddedStore(tb))
	case durable:
		// A rewrite would run in a child process, whose CPU no figure counts, during other cases' rounds.
		return new(testrig.RedisStore(tb, "--auto-aof-rewrite-percentage", "0"))
	}
	return new(testrig.RedisStore(tb, "--appendonly", "no"))
}

func (u setup) start(tb testrig.TB) *server {
	s := &server{setup: u, tb: tb, sink: startSink(tb, u.receiver)}
	store := s.reachStore()
	if u.nginx {
		s.startNginx(store.Redis.Port)
		s.connect(nil)
		return s
	}
	s.caddy = testrig.NewCaddy(tb, "SECRET="+secretOf(0), "RECEIVER="+s.sink.upstream, "SSL_CERT_FILE="+s.sink.certificate,
		"BENCH_SYNC_DELAY="+u.syncDelay.String())
	s.port, s.processes = s.caddy.Port, func() []int { return []int{s.caddy.PID()} }
	s.admin = admin.NewClient("tcp", s.caddy.Admin)
	global, site := s.logOption()+"servers {\nprotocols h1 h2\n}\n", "handle {\n"+u.route+"\n}\n"
	if store.Redis != nil {
		s.caddy.Env = append(s.caddy.Env, "REDIS="+store.Redis.Addr())
	}
	if u.store != "" && u.route != baselineRoute {
		global += store.Global()
	}
	if u.tenants > 0 {
		s.caddy.Env = append(s.caddy.Env, "TENANTS="+writeTenants(tb, u.tenants))
	}
	var trust *tls.Config
	if u.protocol != plainHTTP {
		var pem string
		pem, trust = selfSigned(tb)
		site += fmt.Sprintf("tls %q %q\n", pem, pem)
	}

	began := time.Now()
	s.caddy.Start(testrig.Site(global, site))
	s.startedIn = time.Since(began)
	if u.paused {
		call(s, admin.OpPause, admin.ChangeRequest{})
	}
	s.connect(trust)
	return s
}

// reachStore starts the store, if there is one, and returns it as the server is to reach it.
func (s *server) reachStore() (store testrig.Store) {
	if s.filled != nil {
		store = *s.filled
	} else if s.store != "" {
		store = *newStore(s.tb, s.store, s.queued)
	}
	if s.redis = store.Redis; s.redisDelay > 0 {
		store.Redis = &testrig.Redis{Port: atDistance(s.tb, s.redis.Addr(), s.redisDelay)}
	}
	return store
}

// logOption keeps the log out of standard error, all of which the rig reads at the end.
func (s *server) logOption() string {
	file, level := filepath.Join(s.caddy.Dir, "log"), "INFO"
	if s.unlogged {
		level = "WARN"
	}
	s.tb.Cleanup(func() {
		if s.tb.Failed() {
			end, _ := exec.Command("tail", "-n", "3", file).CombinedOutput() // its complaint will do
			s.tb.Logf("the end of a Caddy's log:\n%s", end)
		}
	})
	return fmt.Sprintf("log {\nlevel %s\noutput file %q {\nroll_disabled\n}\n}\n", level, file)
}

func writeTenants(tb testrig.TB, count int) string {
	dir := tb.TempDir()
	for tenant := range count {
		file := testrig.WriteFile(tb, filepath.Join(dir, tenantName(tenant)), secretOf(tenant))
		// The gate keeps reading a file that is only seconds old.
		check(tb, os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour)))
	}
	return dir
}

// connect leaves the dialling to the warm-up.
func (s *server) connect(trust *tls.Config) {
	for range cmp.Or(s.connections, connections) {
		var one sender = &http1Sender{port: s.port, tls: trust}
		if s.protocol == overHTTP2 {
			one = newHTTP2Sender(s.port, trust)
		}
		s.senders = append(s.senders, one)
		s.tb.Cleanup(one.close)
	}
}

func (s *server) cpu() (used time.Duration) {
	for _, pid := range s.processes() {
		used += cpuTime(s.tb, pid)
	}
	if s.redis != nil {
		used += cpuTime(s.tb, s.redis.PID())
	}
	return used
}

// idleTime covers the longest of the gate's periodic jobs.
const idleTime = 5 * time.Second

// idleCPU returns the milliseconds of CPU that a second without traffic takes.
func (s *server) idleCPU() float64 {
	before := s.cpu()
	time.Sleep(idleTime)
	return micros(s.cpu()-before) / 1000 / idleTime.Seconds()
}

func (s *server) backlog() admin.Backlog {
	status := call(s, admin.OpStatus, admin.StatusRequest{})
	if len(status.Gates) != 1 || status.Gates[0].Backlog == nil {
		s.tb.Fatalf("the status has no backlog: %+v", status)
	}
	return *status.Gates[0].Backlog
}

func call[R admin.Request, Result any](s *server, op admin.Operation[R, Result], req R) Result {
	result, err := op.Call(context.Background(), s.admin, req)
	check(s.tb, err)
	return result
}
