package webhookgate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/dustin/go-humanize"

	"github.com/webhookgate/caddy-webhookgate/internal/body"
	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/inject"
	"github.com/webhookgate/caddy-webhookgate/internal/intake"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
	"github.com/webhookgate/caddy-webhookgate/internal/scheme/preset"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
	"github.com/webhookgate/caddy-webhookgate/internal/store/redis"
)

// These types of the configuration are defined in the packages that use them. They are named here
// so that a program which imports this module can write a configuration in Go.
type (
	// Scheme describes how a sender signs.
	Scheme = scheme.Scheme
	// Algorithm names a way to make signatures.
	Algorithm = scheme.Algorithm
	// Encoding is how a key or a signature is written as text.
	Encoding = scheme.Encoding
	// Part is one piece of what a scheme signs.
	Part = scheme.Part
	// Signature says where a scheme's signatures are.
	Signature = scheme.Signature
	// PlainHandshake is an endpoint check that wants no proof of a key.
	PlainHandshake = scheme.PlainHandshake
	// Timestamp says where a scheme's signed time is.
	Timestamp = scheme.Timestamp
	// JWT describes a sender that signs a JSON Web Token.
	JWT = scheme.JWT
	// TimeFormat is how that time is written.
	TimeFormat = scheme.TimeFormat
	// IDRule says what identifies an event.
	IDRule = scheme.IDRule
	// Source is a place in a request.
	Source = scheme.Source
	// Subject says where an event names what it is about.
	Subject = scheme.Subject
	// Signing says how deliveries are signed for a receiver that does verify.
	Signing = deliver.Signing
	// Durability is what a queueing gate demands of Redis.
	Durability = redis.Durability
)

// RedisConfig keeps ids and events in Redis or Valkey, for several nodes to share.
type RedisConfig redis.Config

func (c *RedisConfig) resolve() (*redis.Target, error) { return (*redis.Config)(c).Resolve() }

// Queue makes a gate store each event durably, acknowledge it, and deliver it in the background.
type Queue struct {
	// The routes that deliver an event. They get the original URI. Required.
	Deliver caddyhttp.RouteList `json:"deliver,omitempty"`

	// Only events of these types, where * matches any run of characters. Default: all types.
	Types []string `json:"types,omitempty"`

	// The wait after the first failure. It doubles each time, less some jitter. Default: 1s.
	FirstBackoff caddy.Duration `json:"first_backoff,omitempty"`

	// The longest wait, also for a receiver's Retry-After. Default: 1h.
	LongestBackoff caddy.Duration `json:"longest_backoff,omitempty"`

	// How long an event is retried before it becomes a dead letter. Default: 3d.
	RetryFor caddy.Duration `json:"retry_for,omitempty"`

	// How many attempts an event gets before it becomes a dead letter. Default: no limit.
	MaxAttempts int `json:"max_attempts,omitempty"`

	// The most deliveries at once, on all nodes together. Default: 16.
	Concurrency int `json:"concurrency,omitempty"`

	// The most deliveries in a period, on all nodes together, evenly spaced. Default: no limit.
	Rate *Rate `json:"rate,omitempty"`

	// Deliver each tenant's events one at a time, in order of arrival.
	Ordered bool `json:"ordered,omitempty"`

	// With "subject", an ordered queue keeps only the events about one subject in order, and
	// delivers different subjects side by side.
	OrderedBy string `json:"ordered_by,omitempty"`

	// Statuses that make a dead letter at once.
	DeadOn []int `json:"dead_on,omitempty"`

	// How long dead letters are kept. Default: until they are replayed or dropped.
	KeepDead caddy.Duration `json:"keep_dead,omitempty"`

	// The most bytes of pending events. Dead letters and kept events each have as much again.
	// Default: 1 GiB.
	MaxSize int64 `json:"max_size,omitempty"`

	// How long delivered events are kept for replay. Default: the gate's keep_delivered.
	KeepDelivered caddy.Duration `json:"keep_delivered,omitempty"`
}

// Rate is a number of events in a period.
type Rate struct {
	Events int            `json:"events,omitempty"`
	Per    caddy.Duration `json:"per,omitempty"`
}

const maxConcurrency = 1000

// policy checks the options and fills in their defaults.
func (q *Queue) policy(name string, v *verifier) (queue.Policy, error) {
	p := queue.Policy{
		FirstBackoff:   cmp.Or(time.Duration(q.FirstBackoff), time.Second),
		LongestBackoff: cmp.Or(time.Duration(q.LongestBackoff), time.Hour),
		RetryFor:       cmp.Or(time.Duration(q.RetryFor), 72*time.Hour),
		MaxAttempts:    q.MaxAttempts,
		Concurrency:    cmp.Or(q.Concurrency, 16),
		MaxSize:        cmp.Or(q.MaxSize, 1<<30),
		KeepDelivered:  time.Duration(q.KeepDelivered),
		Remember:       v.engine.Remember(),
		Name:           name,
		Tenants:        v.tenant != "",
		DeadOn:         q.DeadOn,
		KeepDead:       time.Duration(q.KeepDead),
		Lease:          inject.Lease,
	}
	if q.Ordered {
		p.Order = queue.Order(cmp.Or(q.OrderedBy, string(queue.ByTenant)))
	}
	switch {
	case !validName.MatchString(name):
		return p, errInvalidName
	case q.OrderedBy != "" && p.Order != queue.BySubject:
		return p, errors.New(`ordered_by can only be "subject", and needs ordered`)
	case p.Order == queue.BySubject && v.engine.Scheme().Traits().Subject == nil:
		return p, errors.New("`ordered subject` needs to know each event's subject; add `subject json <path>` or `subject header <name>` to the gate")
	case slices.ContainsFunc(q.DeadOn, func(status int) bool { return status < 300 || status > 599 }):
		return p, errors.New("dead_on takes statuses from 300 to 599")
	case min(p.FirstBackoff, p.RetryFor, p.KeepDelivered, p.KeepDead) < 0 || p.MaxAttempts < 0 || p.MaxSize < 0:
		return p, errors.New("durations, sizes and counts cannot be negative")
	case p.LongestBackoff < p.FirstBackoff:
		return p, errors.New("the first backoff is above the longest; write `backoff <first> <longest>`")
	case p.Concurrency < 1 || p.Concurrency > maxConcurrency:
		return p, errors.New("concurrency is from 1 to 1000")
	case q.Rate != nil && (q.Rate.Events < 1 || q.Rate.Per <= 0):
		return p, errors.New("rate needs a number of events and a period, such as 10/1s")
	case q.Rate != nil:
		p.Spacing = time.Duration(q.Rate.Per) / time.Duration(q.Rate.Events)
	}
	return p, intake.CheckTypes(q.Types)
}

// queues returns the handler's queues by name.
func (h *Handler) queues() map[string]*Queue {
	queues := map[string]*Queue{}
	for name, q := range h.Queues {
		queues[name] = cmp.Or(q, new(Queue))
	}
	if h.Queue != nil {
		queues[store.DefaultQueue] = h.Queue
	}
	return queues
}

// filtersTypes reports whether the gate or any of its queues wants only some types.
func (h *Handler) filtersTypes() bool {
	filters := len(h.Types) > 0
	for _, q := range h.queues() {
		filters = filters || len(q.Types) > 0
	}
	return filters
}

// checkOptions refuses values that are out of range, and options that contradict each other.
func (h *Handler) checkOptions(v *verifier) error {
	limits, queues := v.limits, len(h.queues()) > 0
	switch {
	case !validName.MatchString(h.name()):
		return errInvalidName
	case v.engine.JudgesPeer() && v.engine.Setting(preset.RemoteIP)+v.engine.Setting(preset.ClientCert) == "":
		return errors.New("trusted needs to know whom to trust; add remote_ip or client_cert")
	case h.MaxBody < 0 || h.Timeout < 0:
		return errors.New("max_body and timeout cannot be negative")
	case h.HistorySize < historyOff:
		return errors.New("history_size is a number of bytes, or -1 to keep no history")
	case h.KeepDelivered < 0 || h.KeepSize < 0:
		return errors.New("keep_delivered and its size cannot be negative")
	case h.KeepSize > 0 && (queues || h.KeepDelivered == 0):
		return errors.New("a size for kept events needs keep_delivered on an inline gate; in a queue, max_size bounds them")
	case h.Observe && h.KeepDelivered > 0:
		return errors.New("observe cannot go with keep_delivered, which would store unverified requests; remove one")
	case limits.MaxBody > body.LargeShare(limits.BufferMemory):
		return fmt.Errorf("a body of max_body (%s) would never fit in seven eighths of buffer_memory (%s); "+
			"lower max_body, or raise buffer_memory in the global webhook_gate block",
			humanize.IBytes(uint64(limits.MaxBody)), humanize.IBytes(uint64(limits.BufferMemory)))
	case !slices.Contains([]string{"", "reject", "forward"}, h.OnStoreError):
		return errors.New("on_store_error is reject or forward")
	case h.Queue != nil && h.Queues[store.DefaultQueue] != nil:
		return errors.New("the queue without a name is called default, and so is another; rename one")
	case h.filtersTypes() && v.engine.Scheme().Type == nil:
		return errors.New("types needs to know each event's type; add `type json <path>` or `type header <name>` to the gate")
	case queues && h.OnStoreError == "forward":
		return errors.New("on_store_error forward cannot go with queue, which has nowhere to put an event but the store; remove one")
	case queues && len(h.Deliver) > 0:
		return errors.New("deliver on the gate itself makes it deliver while the sender waits, and so cannot go with queue; move it into a queue")
	case h.Observe && len(h.Deliver) > 0:
		return errors.New("observe cannot go with deliver, since it passes requests on as they came; write reverse_proxy after the gate instead")
	case h.Observe && queues:
		return errors.New("observe cannot go with queue, which would store unverified requests; remove one")
	case h.Observe && h.Sign != nil:
		return errors.New("observe cannot go with sign, which would vouch for unverified requests; remove one")
	}
	return intake.CheckTypes(h.Types)
}
