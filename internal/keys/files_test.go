package keys

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// watched is a source whose polls the test makes itself.
type watched struct {
	*Source
	t    *testing.T
	logs *observer.ObservedLogs
}

func watch(t *testing.T, config Config) watched {
	core, logs := observer.New(zap.WarnLevel)
	return watched{must(Load(engineOf("github"), config, zap.New(core))), t, logs}
}

func (w watched) expectKeys(tenant string, secrets ...string) {
	w.t.Helper()
	if keys := w.ByTenant()[tenant]; !areKeysOf(w.engine, keys, secrets...) {
		w.t.Errorf("tenant %q has the keys %v, want those of %q", tenant, keys, secrets)
	}
}

// expectLog checks that exactly one line was logged since the last call.
func (w watched) expectLog(parts ...string) {
	w.t.Helper()
	entries := w.logs.TakeAll()
	if len(entries) != 1 {
		w.t.Fatalf("logged %v, want one line", entries)
	}
	line := fmt.Sprint(entries[0].Message, entries[0].ContextMap())
	for _, part := range parts {
		if !strings.Contains(line, part) {
			w.t.Errorf("%q is not in %s", part, line)
		}
	}
	for _, secret := range []string{hexSecret, shortSecret, punctuated} {
		if strings.Contains(line, secret) {
			w.t.Errorf("a secret is in %s", line)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestABadLineKeepsTheLastGoodKeys(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "secret"), hexSecret)
	w := watch(t, Config{Secrets: []string{passphrase}, File: Path{file, file}})

	writeFile(t, file, shortSecret+"\n\nOLD="+hexSecret)
	w.files.refresh()
	w.files.refresh()
	w.expectKeys("", passphrase, hexSecret)
	w.expectLog(file, "line 3", "NAME=value")

	writeFile(t, file, shortSecret)
	w.files.refresh()
	w.expectKeys("", passphrase, shortSecret)
}

func TestCommentingASecretOutRevokesIt(t *testing.T) {
	for secret, markers := range map[string][]string{hexSecret: {"#", "# ", ";", "//", "-- "}, shortSecret: {";", "//"}, punctuated: {"#", "; ", "// "}} {
		for _, marker := range markers {
			file := writeFile(t, filepath.Join(t.TempDir(), "secret"), secret)
			w := watch(t, Config{File: Path{file, file}})
			writeFile(t, file, marker+secret)
			w.files.refresh()
			w.expectKeys("", secret)
			w.files.refresh()
			w.expectKeys("")
			w.expectLog(file, "line 1 is a comment", literalPrefix)
		}
	}
}

func TestASecretThatStartsWithAHashIsNeverDroppedSilently(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "secret"), "# Razorpay\n#"+punctuated)
	if _, err := ReadFile(engineOf("razorpay"), file); err == nil || !strings.Contains(err.Error(), "line 2 is a comment") {
		t.Errorf("alone in its file: error %v", err)
	}
	writeFile(t, file, hexSecret+"\n#"+punctuated+"\n# a remark")
	w := watch(t, Config{File: Path{file, file}})
	w.expectKeys("", hexSecret)
	w.expectLog(file, "lines:[2]", literalPrefix)

	writeFile(t, file, `\#`+punctuated+"\nliteral:#"+shortSecret)
	w.files.refresh()
	w.expectKeys("", "#"+punctuated, "#"+shortSecret)
}

func TestASwappedSymlinkIsFollowed(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "current")
	// The versions have one size and one time, so only the file's identity tells them apart.
	mount := func(secret string) {
		version := writeFile(t, filepath.Join(dir, secret), secret)
		check(t, os.Chtimes(version, time.Time{}, time.Unix(1e9, 0)))
		check(t, os.Symlink(version, link+".new"))
		check(t, os.Rename(link+".new", link))
	}
	mount(hexSecret[:20])
	w := watch(t, Config{File: Path{link, link}})
	mount(hexSecret[20:])
	w.files.refresh()
	w.expectKeys("", hexSecret[20:])
}

func TestOneTenantsBadFileStopsNoOther(t *testing.T) {
	dir := t.TempDir()
	good, bad := writeFile(t, filepath.Join(dir, "good"), hexSecret), writeFile(t, filepath.Join(dir, "bad"), shortSecret+"\nnull")
	writeFile(t, filepath.Join(dir, "good.bak"), shortSecret)
	w := watch(t, Config{Dir: Path{dir, dir}})
	w.expectKeys("good", hexSecret)
	w.expectKeys("bad")
	w.expectKeys("good.bak")
	w.expectLog(bad, "line 2")

	hash := writeFile(t, filepath.Join(dir, "hash"), "#"+punctuated)
	writeFile(t, good, shortSecret)
	w.files.refresh()
	w.expectKeys("good", shortSecret)
	w.expectLog(hash, literalPrefix)

	check(t, os.Remove(good))
	w.files.refresh()
	w.files.refresh()
	if decoys, known := w.ForTenant("good"); known || len(decoys) != 1 || areKeysOf(w.engine, decoys, shortSecret) {
		t.Errorf("a deleted tenant has the keys %v, known %t", decoys, known)
	}
}
