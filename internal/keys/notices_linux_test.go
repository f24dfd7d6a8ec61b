package keys

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Each of these changes must apply at the next poll, although most polls look at few of the files.
func TestEveryChangeInALargeFolderApplies(t *testing.T) {
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	save := func(name, secret string) {
		check(t, os.MkdirAll(filepath.Dir(at(name)), 0o700))
		check(t, os.WriteFile(at(name), []byte(secret), 0o600))
		check(t, os.Chtimes(at(name), time.Time{}, time.Now().Add(-time.Hour)))
	}
	for i := range largeFolder {
		save(fmt.Sprint("first/t", i), hexSecret)
	}
	save("elsewhere/soft", hexSecret)
	save("elsewhere/hard", hexSecret)
	check(t, os.Symlink(at("elsewhere/soft"), at("first/soft")))
	check(t, os.Link(at("elsewhere/hard"), at("first/hard")))
	check(t, os.Symlink(at("first"), at("current")))
	w := watch(t, Config{Dir: Path{Configured: "current", Resolved: at("current")}})
	defer w.files.stopNotices()
	probe := noticesFor(root)
	if probe == nil {
		t.Skip("the temporary folder is not on a local file system")
	}
	probe.close()
	if due, err := w.files.due(); len(due) != 2 || err != nil {
		t.Errorf("the first poll looks at %d files, not just the two links: %v", len(due), err)
	}

	for tenant, name := range map[string]string{"t1": "first/t1", "new": "first/new", "soft": "elsewhere/soft", "hard": "elsewhere/hard"} {
		save(name, punctuated)
		w.files.refresh()
		w.expectKeys(tenant, punctuated)
	}
	check(t, os.Remove(at("first/t2")))
	w.files.refresh()
	w.files.refresh()
	w.expectKeys("t2")

	check(t, os.WriteFile(at("first/t3"), []byte(shortSecret[:5]), 0o600))
	for range 3 {
		if w.files.refresh(); len(w.Faults()) != 1 {
			t.Errorf("the faults are %v", w.Faults())
		}
	}

	save("second/t4", punctuated)
	check(t, os.Symlink(at("second"), at("next")))
	check(t, os.Rename(at("next"), at("current")))
	w.files.refresh()
	w.expectKeys("t4", punctuated)
}
