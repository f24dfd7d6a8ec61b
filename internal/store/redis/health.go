package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/webhookgate/caddy-webhookgate/internal/localfile"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/batch"
)

// watch finds out how the servers are doing. Each master has a marker, a key that lua/marker.lua keeps
// writing. A marker that is younger than it was, or has fewer beats, shows that data was lost.
type watch struct {
	// checks lets callers share a check. Checks never overlap, so the other fields need no lock.
	checks batch.Batcher[*store.Health]
	// candidates are the keys from which each master of a Cluster gets its marker.
	candidates []string
	// markers has the last known state of each, by key.
	markers map[string]marker
	// births keeps the markers' births across restarts. When a host reboots, Redis and Caddy start together,
	// and nothing else would remember that an empty Redis once had data. It is nil before the first check.
	births *localfile.File[map[string]int64]
	// reset is the latest that any marker has shown, in Unix microseconds.
	reset int64
}

type marker struct{ birth, beats int64 }

// finding is what a check found on one master.
type finding struct {
	key   string
	audit *serverAudit
	err   error
	// The rest is from the marker, and is zero if that could not be read.
	marker
	reset  int64
	births string
}

var errFull = errors.New("the Redis server is full: it has reached maxmemory; raise that, or let the queues drain")

// stopsReads is false for a master that refuses only writes. A replica's data may be stale, so it is never read.
func (f finding) stopsReads() bool {
	// Redis 6.2 puts the script's line before an error's code.
	hasCode := func(code string) bool { return strings.Contains(f.err.Error(), code+" ") }
	return f.err != nil && !errors.Is(f.err, errFull) && !hasCode("NOREPLICAS") && !hasCode("MISCONF")
}

// Health implements [store.Store]. It audits every master afresh, tries a write on each, and reports the
// first fault of each kind.
func (s *Store) Health() (health store.Health) {
	s.watch.checks.Do(&health)
	return health
}

func (s *Store) runChecks(answers []*store.Health) {
	health, outdated := s.check()
	if outdated && health.Down == "" {
		health, _ = s.check()
	}
	for _, answer := range answers {
		*answer = health
	}
}

// check also reports whether it has learnt of a marker, which the masters must then be told and asked about.
func (s *Store) check() (health store.Health, outdated bool) {
	w := &s.watch
	if w.births == nil {
		w.recallBirths(s.Target)
	}
	defer w.noteBirths()
	masters, err := s.markerKeys()
	var births packer
	if len(masters) > 1 {
		for _, key := range slices.Sorted(maps.Keys(w.markers)) {
			births = births.text(key).number(w.markers[key].birth)
		}
	}
	findings := make([]finding, len(masters))
	var checking sync.WaitGroup
	for i, m := range masters {
		checking.Go(func() { findings[i] = s.checkMaster(m, births) })
	}
	checking.Wait()

	health = store.Health{Kind: "redis", Location: s.Location}
	for _, f := range findings {
		if f.err != nil && len(masters) > 1 {
			f.err = fmt.Errorf("%s: %w", f.audit.server.Options().Addr, f.err)
		}
		err, w.reset = cmp.Or(err, f.err), max(w.reset, f.reset)
		health.MayEvict, health.NotDurable = cmp.Or(health.MayEvict, f.audit.mayEvict), cmp.Or(health.NotDurable, f.audit.notDurable)
	}
	if outdated = w.learn(findings) && len(masters) > 1; err != nil {
		health.Down, health.Readable = err.Error(), len(findings) > 0 && !slices.ContainsFunc(findings, finding.stopsReads)
		health.Spared = s.spared(findings)
	}
	health.Reset = store.FromMicros(w.reset)
	return health, outdated
}

func (w *watch) recallBirths(target *Target) {
	var births map[string]int64
	w.births, births = localfile.Open[map[string]int64](target.LocalFolder, localfile.Store, target.Location)
	for key, birth := range births {
		w.markers[key] = marker{birth: birth}
	}
}

func (w *watch) noteBirths() {
	births := map[string]int64{}
	for key, m := range w.markers {
		births[key] = m.birth
	}
	w.births.Write(births)
}

// spared names the open gates that live on a master of a Cluster which has no fault.
func (s *Store) spared(findings []finding) []string {
	cluster, ok := s.quick.(*redis.ClusterClient)
	if !ok || !slices.ContainsFunc(findings, func(f finding) bool { return f.err == nil }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	return slices.DeleteFunc(s.openGates(), func(name string) bool {
		server, _ := cluster.MasterForKey(ctx, s.Gate(name).base) // without a master, no finding matches
		return !slices.ContainsFunc(findings, func(f finding) bool { return f.err == nil && f.audit.server == server })
	})
}

// learn takes in the markers, and reports whether any was new to this node. What other masters say of such a
// marker comes first, since that is how a node that has just started finds that one of them was emptied.
func (w *watch) learn(findings []finding) bool {
	reported := map[string]marker{}
	for _, f := range findings {
		for u := unpacker(f.births); len(u) > 0; {
			key := string(u.bytes(int(u.unsigned(4))))
			reported[key] = marker{birth: max(reported[key].birth, u.number())}
		}
	}
	before := len(w.markers)
	for _, f := range findings {
		if _, known := w.markers[f.key]; f.birth != 0 && (known || reported[f.key].birth == 0) {
			w.markers[f.key] = f.marker
		}
	}
	for key, m := range reported {
		w.markers[key] = cmp.Or(w.markers[key], m)
	}
	return len(w.markers) > before
}

// markedMaster is a master and the key of its marker.
type markedMaster struct {
	server *redis.Client
	key    string
}

// markerKeys gives each master the first candidate that it holds, so that all nodes choose alike. A master
// with very few slots may hold none, and matters only if a gate lives there.
func (s *Store) markerKeys() (masters []markedMaster, err error) {
	cluster, ok := s.quick.(*redis.ClusterClient)
	if !ok {
		return []markedMaster{{s.quick.(*redis.Client), s.prefix + ":marker"}}, nil
	}
	const candidateCount = 1024
	keyOf := func(tag string) string { return s.prefix + ":{" + tag + "}:marker" }
	for n := len(s.watch.candidates); n < candidateCount; n++ {
		s.watch.candidates = append(s.watch.candidates, keyOf(fmt.Sprint(n)))
	}
	keys := slices.Clip(s.watch.candidates)
	for _, name := range s.openGates() {
		keys = append(keys, keyOf(name))
	}
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	for _, key := range keys {
		server, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(masters, func(m markedMaster) bool { return m.server == server }) {
			masters = append(masters, markedMaster{server, key})
		}
	}
	return masters, nil
}

// checkMaster first makes history give way where memory is short, since a master is not full while it has any.
func (s *Store) checkMaster(m markedMaster, births []byte) finding {
	f := s.probe(m, births)
	if room := f.audit.memory.historyRoom(); room < 0 {
		ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
		defer cancel()
		if s.dropHistory(ctx, m.server, leastDropped-room) && f.err != nil {
			f = s.probe(m, births)
		}
	}
	if f.err != nil {
		refreshRoutes(context.Background(), s.quick)
	}
	return f
}

func (s *Store) probe(m markedMaster, births []byte) finding {
	ctx, cancel := context.WithTimeout(context.Background(), quickTimeout)
	defer cancel()
	f := finding{key: m.key, audit: &serverAudit{server: m.server}}
	audit, err := s.audit(ctx, m.server)
	if err != nil {
		f.err = err
		return f
	}
	known, r := s.watch.markers[m.key], reply{err: &f.err}
	r.rest, f.err = markerScript.Run(ctx, s.quick, []string{m.key}, known.birth, known.beats, s.watch.reset, births).Slice()
	f.audit, f.birth, f.beats, f.reset, f.births = audit, r.number(), r.number(), r.number(), r.text()
	if r.number() == 1 || audit.memory.isSpent() {
		f.err = cmp.Or(f.err, errFull)
	}
	if f.err == nil {
		// Redis 6.2 applies min-replicas-to-write only to plain commands, such as those that upload a large request.
		f.err = s.quick.Del(ctx, m.key+":absent").Err()
	}
	return f
}
