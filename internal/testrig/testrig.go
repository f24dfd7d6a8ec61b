// Package testrig runs real servers on 127.0.0.1 for tests, the benchmark and
// the chaos run: Caddy with this module, redis-server, php-fpm and a recording
// receiver. Whatever it starts is stopped by the [TB]'s cleanup.
//
// It reads these environment variables:
//
//	WEBHOOK_GATE_TEST_CADDY    a prebuilt Caddy, instead of building internal/testrig/caddy
//	WEBHOOK_GATE_TEST_REDIS    another Redis binary, such as valkey-server
//	WEBHOOK_GATE_TEST_REQUIRE  when set, a missing program fails the test instead of skipping it
package testrig

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// TB is the part of [testing.TB] that the rig needs. Programs get one from [Run].
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Patience bounds every wait. It is generous because only a failing test uses it up.
const Patience = 90 * time.Second

// RunWaitingTests is the TestMain of a package whose tests mostly wait, for leases, timeouts or the disk.
// It runs eight of them at once, however few cores there are. A -parallel flag is parsed later and wins.
func RunWaitingTests(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Eventually waits until condition holds; what completes "waiting for ...".
func Eventually(tb TB, what string, condition func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up after %s waiting for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Program returns the path of the first installed program among names.
func Program(tb TB, names ...string) string {
	tb.Helper()
	skipIfShort(tb)
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("WEBHOOK_GATE_TEST_REQUIRE") != "" {
		tb.Fatalf("%s is not installed", names[0])
	}
	tb.Skipf("%s is not installed; `make test` installs it", names[0])
	return ""
}

// skipIfShort ends a test that needs a server when `go test -short` asks for a quick answer.
func skipIfShort(tb TB) {
	tb.Helper()
	if testing.Testing() && testing.Short() {
		tb.Skipf("-short starts no servers")
	}
}

// WriteFile writes a file and any folders above it, and returns its path.
func WriteFile(tb TB, path, content string) string {
	tb.Helper()
	check(tb, os.MkdirAll(filepath.Dir(path), 0o750))
	check(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ReadFile returns a file's content.
func ReadFile(tb TB, path string) string {
	tb.Helper()
	content, err := os.ReadFile(path)
	check(tb, err)
	return string(content)
}

func check(tb TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("%v", err)
	}
}
