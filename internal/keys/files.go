package keys

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

const (
	// pollInterval lets a revocation, which takes two polls, apply within five seconds.
	// Polling also works where change notices do not: on network mounts and across symlink swaps.
	pollInterval = 1500 * time.Millisecond
	// coarsestTimestamp is how long after a write another can leave the same modification time.
	coarsestTimestamp = 3 * time.Second
	maxKeyFileSize    = 1 << 20
	// largeFolder is the number of tenants from which looking at every file at every poll is costly.
	// While the kernel reports no change in such a folder, that is done only every scanInterval.
	largeFolder  = 1000
	scanInterval = time.Minute

	msgUnreadable = "cannot read secrets; keeping the last good keys"
	msgNoKeys     = "a secret file gives no key"
)

// keyFiles follows a secret file, or a folder of them. Requests only look up the current snapshot,
// so they cost the same however many tenants there are, and never name a file.
type keyFiles struct {
	current atomic.Pointer[snapshot]
	faults  atomic.Pointer[[]Fault]

	engine *scheme.Engine
	log    *zap.Logger
	path   string
	isDir  bool
	// fixed are the configuration's keys, valid beside a secret_file's.
	fixed []scheme.Key
	// files is by tenant, which is empty for a secret_file.
	files map[string]*keyFile
	// dirTrouble is about the folder itself.
	dirTrouble trouble

	// notices, if there are any, tell of the changes since scanned, when all files were last looked at.
	notices *notices
	scanned time.Time
	// unsettled are the files that the next poll must look at even without a notice.
	unsettled map[string]*keyFile
}

// snapshot is every tenant's keys at one moment. It never changes once it is published.
type snapshot struct {
	byTenant map[string][]scheme.Key
	// lines has the line of each key that a tenant's file gave, for [Source.Origins].
	lines []tenantLine
	// decoySeed comes from secrets, so that it is unknown to senders yet alike on all nodes.
	decoySeed []byte
}

// tenantLine is the place of one key.
type tenantLine struct {
	tenant, fingerprint string
	line                int
}

// keyFile is what is known of one file between polls.
type keyFile struct {
	// keySet and hash are of the last content that was good.
	keySet
	hash [sha256.Size]byte
	// seen is the file as last read, and nil if it must be read again.
	seen fs.FileInfo
	// wasEmpty means that the last poll found the file without keys, or gone. A file looks like
	// that for a moment while an editor saves it, so its keys are revoked only at the second poll.
	wasEmpty bool
	trouble  trouble
	// isLink marks a symlink, whose target can change without a notice.
	isLink bool
}

func (f *keyFile) isSettled() bool {
	return f.seen != nil && !f.wasEmpty && f.trouble.kind == "" && !f.isLink && !hasOtherNames(f.seen)
}

// loadKeyFile fails unless the file has a key and no bad line.
func loadKeyFile(engine *scheme.Engine, at Path, fixed []scheme.Key, log *zap.Logger) (*keyFiles, error) {
	file := new(keyFile)
	k := &keyFiles{engine: engine, log: log, path: at.Resolved, fixed: fixed, files: map[string]*keyFile{"": file}}
	if _, err := k.read(file, k.path); err != nil {
		return nil, fmt.Errorf("secret_file %s: %w", at, withoutPath(err))
	}
	k.publish()
	k.publishFaults()
	return k, nil
}

// loadKeyDir only logs a bad file, as one tenant must not keep Caddy from serving the rest.
func loadKeyDir(engine *scheme.Engine, at Path, log *zap.Logger) (*keyFiles, error) {
	k := &keyFiles{engine: engine, log: log, path: at.Resolved, isDir: true, files: map[string]*keyFile{}}
	// With notices from the start, the first poll need not look at every file again.
	if err := k.beginScan(looksLarge(k.path)); err != nil {
		return nil, fmt.Errorf("secret_dir %s: %w", at, withoutPath(err))
	}
	k.updateAll(k.files, func(string, *keyFile) {})
	k.publish()
	k.publishFaults()
	return k, nil
}

// looksLarge reads no more of a folder than it takes to tell. Any error is left for the listing to report.
func looksLarge(path string) bool {
	// The final dot keeps this from opening anything but a folder, such as a pipe, which would wait for a writer.
	folder, err := os.Open(path + string(filepath.Separator) + ".")
	if err != nil {
		return false
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(largeFolder)
	return len(names) == largeFolder
}

// notATenant matches what else turns up in a folder of secrets, and would make keys of its lines
// or keep revoked ones alive: hidden files, Kubernetes' ..data, notes, and backups.
var notATenant = regexp.MustCompile(`(?i)^[.#\s]|[~\s]$|[[:cntrl:]]|^(readme|license|notes?)(\.|$)|` +
	`\.(bak|backup|old|orig|save|swp|tmp|rej|disabled|dpkg-\w+|rpm(new|save))$`)

// list adds the folder's new tenants.
func (k *keyFiles) list() error {
	entries, err := os.ReadDir(k.path)
	for _, entry := range entries {
		name := entry.Name()
		if k.files[name] == nil && !entry.IsDir() && !notATenant.MatchString(name) {
			k.files[name] = new(keyFile)
		}
		if file := k.files[name]; file != nil {
			file.isLink = entry.Type()&fs.ModeSymlink != 0
		}
	}
	return err
}

// due returns the files that a poll has to look at.
func (k *keyFiles) due() (map[string]*keyFile, error) {
	if !k.isDir {
		return k.files, nil
	} else if k.notices.none() && time.Since(k.scanned) < scanInterval {
		return k.unsettled, nil
	}
	err := k.beginScan(len(k.files) >= largeFolder)
	k.note(&k.dirTrouble, Unreadable, "", err)
	return k.files, err
}

// beginScan lists the folder, after which the caller must look at every file. New notices begin
// first, so that no change falls between the two.
func (k *keyFiles) beginScan(large bool) error {
	k.stopNotices()
	if k.scanned = time.Now(); large {
		k.notices = noticesFor(k.path)
	}
	err := k.list()
	if err != nil {
		k.stopNotices()
	}
	return err
}

func (k *keyFiles) stopNotices() {
	k.notices.close()
	k.notices = nil
}

// refresh is one poll: it applies every change since the last one.
func (k *keyFiles) refresh() {
	defer k.publishFaults()
	due, err := k.due()
	if err == nil && k.updateAll(due, k.logChange) {
		k.publish()
	}
}

func (k *keyFiles) logChange(tenant string, file *keyFile) {
	k.log.Info("keys changed", zap.String("tenant", tenant), zap.Stringers("keys", file.keys))
}

// updateAll updates files, which must include the unsettled ones, and reports whether any keys changed.
func (k *keyFiles) updateAll(files map[string]*keyFile, onChange func(string, *keyFile)) (changed bool) {
	k.unsettled = map[string]*keyFile{}
	for tenant, file := range files {
		if k.update(tenant, file) {
			changed = true
			onChange(tenant, file)
		}
		if k.files[tenant] != nil && !file.isSettled() {
			k.unsettled[tenant] = file
		}
	}
	return changed
}

// update brings one file up to date, and reports whether its keys changed.
func (k *keyFiles) update(tenant string, file *keyFile) bool {
	changed, err := k.read(file, filepath.Join(k.path, tenant))
	deleted := k.isDir && errors.Is(err, fs.ErrNotExist)
	empty := deleted || errors.Is(err, errNoKeys)
	revoke := empty && file.wasEmpty
	file.wasEmpty = empty
	if revoke {
		changed = len(file.keys) > 0
		file.keySet, file.hash = keySet{}, [sha256.Size]byte{}
		if deleted {
			delete(k.files, tenant)
		}
	}
	switch {
	case !empty:
		k.note(&file.trouble, Unreadable, tenant, err)
	case !deleted && len(file.keys) == 0:
		// The file may have been meant to hold a secret that starts with #, so this is not silent.
		k.note(&file.trouble, NoKeys, tenant, err)
	}
	return changed
}

// note records how a read ended. It logs an error when it first appears, not at every poll.
func (k *keyFiles) note(t *trouble, kind FaultKind, tenant string, err error) {
	if err == nil {
		*t = trouble{}
		return
	}
	cause := withoutPath(err).Error()
	if cause == t.cause {
		return
	}
	*t = trouble{kind: kind, cause: cause, since: cmp.Or(t.since, time.Now())}
	message := msgUnreadable
	if kind == NoKeys {
		message = msgNoKeys
	}
	k.log.Error(message, zap.String("path", filepath.Join(k.path, tenant)), zap.Error(err))
}

// read takes a file's keys if it has changed. It leaves them as they were if it fails.
func (k *keyFiles) read(f *keyFile, path string) (changed bool, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return false, err
	case f.seen != nil && os.SameFile(f.seen, info) && f.seen.ModTime().Equal(info.ModTime()) && f.seen.Size() == info.Size() && f.seen.Mode() == info.Mode():
		return false, nil
	case !info.Mode().IsRegular() || info.Size() > maxKeyFileSize:
		return false, errors.New("not a regular file of at most 1 MiB")
	}
	f.seen = nil
	content, err := os.ReadFile(path)
	if err != nil {
		return false, err
	}
	hash := sha256.Sum256(content)
	if changed = hash != f.hash; changed {
		found, err := reader{engine: k.engine, hasOtherKeys: len(k.fixed) > 0}.read(string(content), true)
		if err != nil {
			return false, err
		}
		found.warn(k.log, zap.String("path", path))
		f.keySet, f.hash = found, hash
	}
	// A file that was written just now can be written again without its time changing, so it is
	// read at every poll until its time is old enough to be trusted.
	if time.Since(info.ModTime()).Abs() > coarsestTimestamp {
		f.seen = info
	}
	return changed, nil
}

// publish makes the files' keys the ones that requests see.
func (k *keyFiles) publish() {
	next := &snapshot{byTenant: make(map[string][]scheme.Key, len(k.files)), lines: make([]tenantLine, 0, len(k.files))}
	for _, tenant := range slices.Sorted(maps.Keys(k.files)) {
		file := k.files[tenant]
		if !k.isDir {
			next.byTenant[tenant] = slices.Concat(k.fixed, file.keys)
		} else if len(file.keys) > 0 {
			next.byTenant[tenant] = slices.Clip(file.keys)
		}
		for i, key := range file.keys {
			next.lines = append(next.lines, tenantLine{tenant, key.Fingerprint(), file.lines[i]})
		}
		// A tenant knows its own file, so the seed takes two. It takes no more, because the decoys'
		// answers change with it, and real keys' answers do not.
		if len(file.keys) > 0 && len(next.decoySeed) < 2*sha256.Size {
			next.decoySeed = append(next.decoySeed, file.hash[:]...)
		}
	}
	k.current.Store(next)
}
