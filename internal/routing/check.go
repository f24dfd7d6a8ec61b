package routing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// check refuses a gate that its neighbours certainly defeat, and fills in what the guard must know
// of it. Most such configs work for honest senders, so nobody would notice them in time.
func (l *layout) check(g *gate) error {
	for _, other := range l.gates {
		if other != g && other.Name == g.Name && !inOtherSites(g, other) {
			return ErrNameTaken
		}
	}
	if err := l.arrangeBlock(g); err != nil {
		return err
	}
	return l.checkReachable(g)
}

// inOtherSites reports whether two handlers are for different hosts, as they are when one snippet
// is imported into two sites, or into two host blocks of a wildcard site.
func inOtherSites(a, b *gate) bool {
	if len(a.places) == 0 || len(b.places) == 0 {
		return false
	}
	hosts := func(g *gate) (hosts []string) {
		for _, s := range g.places[0].scopes() {
			hosts = append(hosts, s.hosts...)
		}
		return hosts
	}
	return !slices.Equal(hosts(a), hosts(b))
}

// attempt is a probe that is meant for a gate.
type attempt struct {
	probe
	place place
	scope scope
	// written is the probe's path as the config has it, and exact is true if that spells it out.
	written string
	exact   bool
}

// madeUpPath is a path that no config is likely to name.
const madeUpPath = "/qqq"

// anyPath stands for the paths of a gate that no path matcher encloses.
var anyPath = pattern{written: "to every path", samples: []sample{{path: madeUpPath}, {path: "/"}}}

// attempts returns the probes for each host, path and method of the gate.
func (g *gate) attempts() (attempts []attempt) {
	for _, p := range g.places {
		// What a handler would answer, or whether it would fail, cannot be known at load.
		if slices.ContainsFunc(p, func(s step) bool { return s.reacts }) {
			continue
		}
		for _, s := range p.scopes() {
			paths := s.paths
			if paths == nil {
				// The gate takes every path, so only its receivers' matchers can show where events arrive.
				paths = append([]pattern{anyPath}, g.receiverPaths...)
			}
			for _, path := range paths {
				for _, sample := range path.samples {
					for _, probe := range g.probes(s.hosts, sample.path) {
						if probe.isFor(p) {
							attempts = append(attempts, attempt{probe, p, s, path.written, sample.exact})
						}
					}
				}
			}
		}
	}
	return attempts
}

// probes returns a request for path on each of hosts, by each method that events arrive by.
func (g *gate) probes(hosts []string, path string) (probes []probe) {
	if hosts == nil {
		hosts = []string{"*.invalid"}
	}
	for _, host := range hosts {
		for _, method := range g.Methods {
			if g.takesEventsBy(method) {
				probes = append(probes, probe{host: strings.ReplaceAll(host, "*", "qqq"), method: method, path: path})
			}
		}
	}
	return probes
}

// checkReachable refuses a gate if a request for one of its own paths goes to its receiver
// instead, or if no request at all comes to it.
func (l *layout) checkReachable(g *gate) error {
	var neverRuns error
	mayRun := false
	attempts := g.attempts()
	for _, a := range attempts {
		w, certain := l.route(a.probe, g, a.place)
		switch {
		case w.reached:
			mayRun = true
			// Each queue may send the event on under a path of its own.
			for a.queue = range max(len(g.Deliver), 1) {
				if a.queue > 0 {
					w, _ = l.route(a.probe, g, a.place)
				}
				if err := l.checkForwardedPath(g, a, w); err != nil {
					return err
				}
			}
		case !certain || w.diverted != nil && (!hasFixedTarget(w.diverted) || l.reachableSomehow(g, a)):
			// Some other path may be rewritten to the gate's, as by `rewrite * /v2{path}`.
			mayRun = true
		case a.exact && !w.verified && w.answer != nil && g.receivers.include(w.answer):
			return l.bypassed(a, w)
		case neverRuns == nil:
			neverRuns = l.bypassed(a, w)
		}
	}
	if mayRun || neverRuns == nil || l.reachableSomehow(g, attempts[0]) {
		return nil
	}
	return neverRuns
}

// reachableSomehow tries every host and path that a matcher of the server mentions. A gate's own
// matchers do not show an alias that is rewritten to its path, or that all paths but one are refused.
func (l *layout) reachableSomehow(g *gate, a attempt) bool {
	hosts, paths := []string{a.host}, []string{a.path}
	var collect func(sets caddyhttp.MatcherSets, stripped string)
	collect = func(sets caddyhttp.MatcherSets, stripped string) {
		for _, matcher := range withImplied(slices.Concat(sets...)) {
			switch matcher := matcher.(type) {
			case *caddyhttp.MatchNot:
				collect(matcher.MatcherSets, stripped)
			case *caddyhttp.MatchHost:
				hosts = append(hosts, hostsOf(matcher)...)
			}
			for _, p := range patternsOf(matcher, stripped) {
				for _, s := range p.samples {
					paths = append(paths, s.path)
				}
			}
		}
	}
	for _, p := range l.places {
		// Other sites cannot lead to the gate, and there may be thousands of them.
		if a.place.sharesSite(p) {
			collect(p.last().route.MatcherSets, p.stripped())
		}
	}
	slices.Sort(hosts)
	slices.Sort(paths)
	hosts = slices.Compact(hosts)
	for _, path := range slices.Compact(paths) {
		for _, p := range g.probes(hosts, path) {
			if w, certain := l.route(p, g, a.place); w.reached || !certain {
				return true
			}
		}
	}
	return false
}

// bypassed explains a walk that did not come to the gate.
func (l *layout) bypassed(a attempt, w *walk) error {
	request, answer := a.method+" "+a.written, "another block"
	if w.answer != nil {
		answer = describe(w.answer)
		if other := l.gateAt(w.answer); other != nil {
			answer = fmt.Sprintf("gate %q", other.Name)
		}
	}
	own := a.place.last()
	switch {
	case w.diverted != nil:
		return fmt.Errorf("%[1]s rewrites %[2]s before the gate's block is matched, so the gate never gets it; "+
			"move %[1]s into the `handle` block of the pages that need it", describe(w.diverted), request)
	case containsHandler(w.gate.ahead, w.answer):
		return fmt.Errorf("%s in the gate's block turns away every %s; remove it, or narrow its matcher", answer, request)
	case len(w.remaining) == 0 || len(w.remaining) == 1 && len(own.route.MatcherSets) == 0 && containsHandler(own.before, w.answer):
		return fmt.Errorf("%s answers %s before the gate can; put webhook_gate first in its block", answer, request)
	}
	return fmt.Errorf("%s answers %s before the gate's block is reached; put that block first, by making it a `handle <path>` block, "+
		"which Caddy runs before any `route` block, or by wrapping both in a `route { }`, which keeps the written order", answer, request)
}

// containsHandler reports whether handler is in routes, at any depth.
func containsHandler(routes caddyhttp.RouteList, handler caddyhttp.MiddlewareHandler) bool {
	for candidate := range Handlers(routes) {
		if same(candidate, handler) {
			return true
		}
	}
	return false
}

// same reports whether a and b are one handler. See [isModule] for those that cannot be compared.
func same(a, b caddyhttp.MiddlewareHandler) bool { return isModule(a) && a == b }

// checkForwardedPath looks at an event that the gate's block sends on under another path, which
// strangers could ask for directly. A fixed path is given to the guard, unless the app's pages are
// served through it too.
func (l *layout) checkForwardedPath(g *gate, a attempt, w *walk) error {
	path := w.forwarded.Path
	if g.Observes || w.answer == nil || !g.receivers.include(w.answer) || path == a.path {
		return nil
	}
	walkTo := func(path string) *walk { return l.walk(probe{host: a.host, method: a.method, path: path}, g, nil, nil) }
	servesPages := path == "/" || strings.HasSuffix(path, "/index"+scriptExtension) || w.forwarded.RawQuery != "" ||
		walkTo(madeUpPath).r.URL.Path == path
	if (a.exact || w.forwardedIsFixed) && !servesPages {
		g.forwarded = append(g.forwarded, scope{hosts: a.scope.hosts, paths: []pattern{literalPattern(a.written, path)}})
	} else if direct := walkTo(path); !direct.verified && same(direct.answer, w.answer) {
		return fmt.Errorf("the gate's block rewrites %s for %s, which is outside it and takes the rewritten path from anyone; "+
			"move it into the block, after webhook_gate", a.written, describe(w.answer))
	}
	return nil
}
