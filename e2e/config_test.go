package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

// loadError returns why config is refused, without the words that Caddy puts
// around every error and without the config's path, which has the test's name in it.
func loadError(t *testing.T, caddy *testrig.Caddy, config string) string {
	t.Helper()
	result := caddy.Validate(config)
	if result.Code == 0 {
		t.Fatalf("accepted:\n%s", config)
	}
	var last struct{ Msg string }
	lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
	failOn(t, json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	return strings.ReplaceAll(caddysOwnWords.ReplaceAllString(last.Msg, ""), caddy.Dir, "")
}

var caddysOwnWords = regexp.MustCompile(`^.*(provision [\w.]*webhook_gate|tokens for 'webhook_gate'): `)

func TestLoadErrorNamesTheGateAndTheFixButNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-is-not-base64!"
	dir := t.TempDir()
	emptyFile := testrig.WriteFile(t, filepath.Join(dir, "empty"), "\n \r\n")
	badFile := testrig.WriteFile(t, filepath.Join(dir, "bad"), secret+"\n")
	named := func(arguments string, options ...string) string {
		return testrig.Site("", testrig.Route("/hook", arguments, append(options, "name orders")...))
	}
	custom := func(lines ...string) string {
		return named("custom "+secret, append(lines, "signature header X-Signature {\nencoding hex\n}")...)
	}
	global := func(lines string) string {
		return testrig.Site("webhook_gate {\n"+lines+"\n}", testrig.Route("/hook", "github "+secret))
	}
	queueing := func(option string) string {
		return testrig.Site("", "webhook_gate github "+secret+" {\nname orders\n"+option+"\nqueue {\ndeliver {$RECEIVER}\n}\n}")
	}

	// A mistake in the syntax is located by its line, and one in the meaning by the gate's name.
	const line, gate = "Caddyfile:", "orders"
	for _, tt := range []struct {
		name, config string
		want         []string
	}{
		{"no scheme", testrig.Site("", "webhook_gate"), []string{line, "scheme"}},
		{"matcher", testrig.Site("", "webhook_gate /hook github "+secret), []string{line, "handle /hook"}},
		{"named matcher", testrig.Site("", "@hook path /hook\nwebhook_gate @hook github "+secret), []string{line, "handle /hook"}},
		{"unknown scheme", named("strpie " + secret), []string{gate, "stripe"}},
		{"secret in the scheme's place", named(secret), []string{gate, "scheme"}},
		{"types with a comma", named("github "+secret, "types push, issues"), []string{gate, `types "push,"`, "spaces between"}},
		{"types of a queue in a placeholder", queueing("queue ci {\ntypes {env.TYPES}\ndeliver {$RECEIVER}\n}"), []string{gate, `queue "ci"`, "{$NAME}"}},
		{"unknown option", named("github "+secret, "tolerancee 1m"), []string{line, "did you mean tolerance"}},
		{"option of another program", named("github "+secret, "retries 5"), []string{line, `unknown option "retries"`}},
		{"directive in an option's place", named("github "+secret, "reverse_proxy a:1 b:1"), []string{line, `unknown option "reverse_proxy"`}},
		{"secret that starts like an option", named("github", "secret-"+secret), []string{line, "did you mean secret"}},
		{"unknown option of sign", named("github "+secret, "sign token "+secret+" {\nheadr X-Token\n}"), []string{line, `"headr"`, "did you mean header"}},
		{"secret in an option's place", named("github", secret), []string{line}},
		{"option given twice", named("github "+secret, "timeout 1s", "timeout 2s"), []string{line, "timeout"}},
		{"bad duration", named("github "+secret, "timeout soon"), []string{line, "timeout"}},
		{"negative duration", named("github "+secret, "timeout -1s"), []string{"timeout"}},
		{"bad size", named("github "+secret, "max_body lots"), []string{line, "max_body"}},
		{"no secret", named("github"), []string{gate, "secret_file"}},
		{"empty secret", named(`github ""`), []string{gate, "empty"}},
		{"blank secret", named("github {env.BLANK}"), []string{gate, "empty"}},
		{"unset secret", named("github {env.UNSET}"), []string{gate, "UNSET"}},
		{"unset secret beside a good one", named("github " + secret + " {env.UNSET}"), []string{gate, "UNSET"}},
		{"unreadable placeholder file", named("github {file./no/such/file}"), []string{gate, "/no/such/file"}},
		{"undecodable secret", named("standard-webhooks whsec_" + secret), []string{gate, "base64"}},
		{"label without a key", named("standard-webhooks whsec_"), []string{gate, "secret"}},
		{"missing secret file", named("github", "secret_file /no/such/file"), []string{gate, "/no/such/file"}},
		{"secret in a file's place", named("github", "secret_file {file."+badFile+"}"), []string{gate, "no such file"}},
		{"empty secret file", named("github", "secret_file "+emptyFile), []string{gate, emptyFile}},
		{"undecodable secret file", named("standard-webhooks", "secret_file "+badFile), []string{gate, badFile, "base64"}},
		{"tenant without a folder", named("github", "tenant {path.1}"), []string{gate, "secret_dir"}},
		{"folder without a tenant", named("github", "secret_dir "+dir), []string{gate, "tenant"}},
		{"tenants and a secret", named("github "+secret, "tenant {path.1}", "secret_dir "+dir), []string{gate, "secret_dir"}},
		{"short memory", named("stripe "+secret, "remember 9m"), []string{gate, "remember", "10m"}},
		{"tolerance without a signed time", named("github "+secret, "tolerance 1m"), []string{gate, "tolerance"}},
		{"bad public URL", named("twilio "+secret, "public_url hooks.example.com"), []string{gate, "public_url"}},
		{"bad store policy", named("github "+secret, "on_store_error ignore"), []string{"reject", "forward"}},
		{"token without an id", named("token " + secret), []string{gate, "id "}},
		{"custom without an id", custom("algorithm hmac-sha256", "signed body"), []string{gate, "id "}},
		{"custom that leaves the body unsigned", custom("algorithm hmac-sha256", "signed timestamp", "timestamp header X-Time unix", "id content"), []string{gate, "body"}},
		{"custom with an unknown algorithm", custom("algorithm hmac-md4", "signed body", "id content"), []string{gate, "hmac-sha256"}},
		{"observe and sign", named("github "+secret, "observe", "sign github "+secret), []string{gate, "observe", "sign"}},
		{"deliver and queue", queueing("deliver {$RECEIVER}"), []string{gate, "move it into a queue"}},
		{"deliver and observe", named("github "+secret, "deliver {$RECEIVER}", "observe"), []string{gate, "observe cannot go with deliver"}},
		{"observe and queue", queueing("observe"), []string{gate, "observe", "queue"}},
		{"forward and queue", queueing("on_store_error forward"), []string{gate, "on_store_error", "queue"}},
		{"undecodable signing secret", named("github "+secret, "sign standard-webhooks "+secret), []string{gate, "sign", "base64"}},
		{"two gates with one name", testrig.Site("", testrig.Route("/a", "github "+secret)+testrig.Route("/b", "github "+secret)), []string{"github", "name"}},
		{"two stores", global("redis {env.REDIS}\ndata_dir " + dir), []string{"redis", "data_dir"}},
		{"unset Redis address", global("redis {env.UNSET}"), []string{"redis", "UNSET"}},
		{"malformed Redis address", global("redis redis://:" + secret + "@127.0.0.1:port"), []string{"redis"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			unused := testrig.Addr(testrig.FreePort(t))
			caddy := testrig.NewCaddy(t, "BLANK= \n", "RECEIVER="+unused, "REDIS=redis://"+unused)
			message := loadError(t, caddy, tt.config)
			for _, want := range tt.want {
				if !strings.Contains(message, want) {
					t.Errorf("%q is not in the error: %s", want, message)
				}
			}
			expectNotIn(t, "the error", message, "hunter2")
		})
	}
}

func TestOneDirectiveOnTwoServersIsOneGate(t *testing.T) {
	t.Parallel()
	second := testrig.FreePort(t)
	g := testrig.StartGate(t, fmt.Sprintf(":{$PORT}, :%d {\n%s}", second, testrig.Route("/hook", testrig.Standard)))
	testrig.Expect(t, g.Event("/hook", "evt_1"), http.StatusOK, "delivered")
	g.Sender.Send("http://"+testrig.Addr(second)+"/hook", "evt_1", nil).Expect(t, http.StatusOK, "duplicate")
}

func TestSnippetImportedTwiceNeedsTwoNames(t *testing.T) {
	t.Parallel()
	config := func(options ...string) string {
		return "(gate) {\n" + testrig.Route("/{args[0]}", testrig.Standard, options...) + "}\n:{$PORT} {\nimport gate a\nimport gate b\n}"
	}
	g := testrig.StartGate(t, config("name {args[0]}"))
	testrig.Expect(t, g.Event("/a", "evt_1"), http.StatusOK, "delivered")
	testrig.Expect(t, g.Event("/b", "evt_1"), http.StatusOK, "delivered")
	if result := g.Validate(config()); result.Code == 0 {
		t.Error("two gates that would drop each other's events were accepted")
	}
}

func TestSnippetInTwoSitesIsOneGate(t *testing.T) {
	t.Parallel()
	// The rewrite gets a group with another number in each import.
	snippet := "(gate) {\nhandle /hook {\n" + queueGate(testrig.Standard, "", "deliver {", "rewrite * /events", "reverse_proxy {$RECEIVER}", "}") + "\n}\n}\n"
	site := func(host, imports string) string {
		return "http://" + host + ":{$PORT} {\n" + imports + "\nhandle {\nreverse_proxy {$RECEIVER}\n}\n}\n"
	}
	g := testrig.StartGate(t, snippet+site("a.test", "import gate")+site("b.test", "import gate"))
	testrig.Expect(t, onHost("a.test", g.Event("/hook", "evt_1")), http.StatusOK, "queued")
	testrig.Expect(t, onHost("b.test", g.Event("/hook", "evt_1")), http.StatusOK, "duplicate")
	testrig.ExpectRefusal(t, onHost("b.test", postTo(g.URL("/hook/"), "{}")), http.StatusNotFound, "wrong_path")

	for name, config := range map[string]string{
		"one site":       snippet + site("a.test", "import gate\nimport gate"),
		"two directives": site("a.test", testrig.Route("/hook", testrig.Standard)) + site("b.test", testrig.Route("/hook", testrig.Standard)),
	} {
		if message := loadError(t, g.Caddy, config); !strings.Contains(message, "another gate has this name") {
			t.Errorf("%s: %s", name, message)
		}
	}
}

func TestSignTakesTheHeaderForAToken(t *testing.T) {
	t.Parallel()
	g := testrig.StartGate(t, testrig.Site("", testrig.Route("/hook", testrig.Standard, "sign token "+textSecret+" {\nheader X-Api-Key\n}")))
	testrig.Expect(t, g.Event("/hook", "evt_1"), http.StatusOK, "delivered")
	expectHeaders(t, g.Receiver.WaitFor(1)[0].Header, map[string]string{"X-Api-Key": textSecret, "Authorization": ""})
}

func TestStoreFileIsCreatedAtStartAndNotByValidate(t *testing.T) {
	t.Parallel()
	g, config := testrig.NewGate(t), testrig.Site("", testrig.Route("/hook", testrig.Standard))
	file := filepath.Join(g.Dir, "data", "caddy", "webhook_gate", "webhook_gate.db")
	if result := g.Validate(config); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	if _, err := os.Stat(file); err == nil {
		t.Error("validate created the store, perhaps as another user than the server's")
	}
	g.Start(config)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the store is missing or readable by others: %v, %v", info, err)
	}
}

func TestSecondServerOnOneStoreFileFailsAtOnce(t *testing.T) {
	t.Parallel()
	store := testrig.EmbeddedStore(t)
	config := store.Site(testrig.Route("/hook", testrig.Standard))
	g := testrig.StartGate(t, config)
	second := testrig.NewCaddy(t, g.Env...)
	if result := second.Command("run", "--config", second.WriteConfig(config)); result.Code == 0 || !strings.Contains(result.Stderr, store.DataDir) {
		t.Errorf("exit status %d: %s", result.Code, result.Stderr)
	}
}
