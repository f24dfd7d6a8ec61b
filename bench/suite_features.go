package main

import "github.com/webhookgate/caddy-webhookgate/internal/testrig"

// No other suite has these sizes, so nothing was tuned to them.
const untunedSmall, untunedLarge = 3700, 300_000

const keepOption = "keep_delivered 1h"

var signOption = "sign standard-webhooks " + secretOf(1)

func featuresSuite(b *bench) {
	b.text("The gate is on Redis, unless a case says `embedded`. Bodies are 3,700 bytes, or 300,000 for `large`. The last of five secrets is the one that matches. " +
		"Tenants take turns, each with its own secret, and 5% is allowed for noise between them. " +
		"HTTP/2 has a costlier load generator, so compare its rates only with each other.")
	gate := gateTrial(onRedis)
	with := func(name, route string) trial {
		t := gate
		t.name, t.route = name, route
		return t
	}
	tenants := func(name string, count int, goals ...goal) trial {
		t := with(name, gateDirective("tenant {http.request.uri.path.0}", "secret_dir {$TENANTS}")+proxyRoute)
		t.tenants, t.goals = count, goals
		return t
	}
	observe := with("observe", inlineRoute("observe"))
	observe.want = proxied
	b.compare(comparison{"features/options", untunedSmall, 4000, []trial{
		plainTrial, gate, unlogged(gate), observe,
		with("five-secrets", inlineRoute("secret "+secretOf(1)+" "+secretOf(2)+" "+secretOf(3)+" "+secretOf(4))),
		with("sign", inlineRoute(signOption)),
		directTrial(onRedis), with("direct-sign", directRoute(signOption)),
	}})

	const manyTenants = 50_000
	many := tenants("50000-tenants", manyTenants, goal{cpu, "one-tenant", atMost(1.05)})
	b.compare(comparison{"features/tenants", untunedSmall, manyTenants, []trial{tenants("one-tenant", 1), many}})
	if name := "features/tenants/" + many.name; b.cases.MatchString(name) {
		b.scope(name, func(tb testrig.TB) { b.note(name, "ms of CPU a second while idle", many.start(tb).idleCPU()) })
	}

	for _, shape := range []struct {
		name        string
		protocol    protocol
		receiver    socket
		size, count int
	}{
		{"tls", overTLS, tcpSocket, untunedSmall, 4000},
		{"http2", overHTTP2, tcpSocket, untunedSmall, 3000},
		{"tls-receiver", plainHTTP, tlsSocket, untunedSmall, 4000},
		{"unix-receiver", plainHTTP, unixSocket, untunedSmall, 4000},
		{"large", plainHTTP, tcpSocket, untunedLarge, 1000},
	} {
		trials := []trial{plainTrial, baselineTrial, gate, directTrial(onRedis)}
		for i := range trials {
			trials[i].protocol, trials[i].receiver = shape.protocol, shape.receiver
		}
		b.compare(comparison{"features/" + shape.name, shape.size, shape.count, trials})
	}

	b.compare(comparison{"features/stored", untunedSmall, 4000, storingTrials()})
	b.compare(comparison{"features/stored-large", untunedLarge, 200, storingTrials()})
}

// storingTrials has the features that put a request in the store.
func storingTrials() []trial {
	trials := []trial{plainTrial}
	for _, kind := range []storeKind{onRedis, embedded} {
		kept := directTrial(kind)
		kept.name, kept.route = "direct-kept-"+string(kind), directRoute(keepOption)
		ordered := queueTrial("queue-ordered-"+string(kind), kind)
		ordered.route = gateDirective(secretOption, "subject header "+subjectHeader, queueBlock("", "ordered subject"))
		ordered.subjects = 100
		trials = append(trials, kept, queueTrial("queue-"+string(kind), kind), queueTrial("queue-kept-"+string(kind), kind, keepOption), ordered)
	}
	return trials
}
