package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/deliver"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
	"github.com/webhookgate/caddy-webhookgate/internal/queue"
	"github.com/webhookgate/caddy-webhookgate/internal/redact"
	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

// States beyond those of package history.
const (
	// Remembered is an id whose event was delivered and not kept.
	Remembered = "remembered"
	// Damaged is a stored event that cannot be read.
	Damaged = "damaged"
	// Unknown is an event that has left its queue, and whose last note is missing.
	Unknown = "unknown"
)

// Detail is all that is known of one event.
type Detail struct {
	// Event and Course are those of the first delivery, which for most gates is the only one.
	Event
	Course
	RememberedUntil time.Time `json:"remembered_until,omitzero"`
	// Request is nil unless the event is stored and can be read.
	Request *SentRequest `json:"request,omitempty"`
	// Deliveries are the stored ones: the dead first, then the pending, then the delivered.
	Deliveries []Delivery `json:"deliveries,omitempty"`
	// Outcome is the state that a list gives an event which is [Remembered], if the history knows it.
	Outcome string `json:"outcome,omitempty"`
	// BodySize and Timeline are from the history. Omitted counts the moments left out of a long timeline.
	BodySize int64    `json:"body_size,omitempty"`
	Timeline []Moment `json:"timeline,omitempty"`
	Omitted  int      `json:"omitted,omitempty"`
	// Coverage is set if the history does not know of the event's arrival, to say why it may not.
	Coverage *Coverage `json:"coverage,omitempty"`
	// Others are further events that the ID could have meant.
	Others []Ref `json:"others,omitempty"`
}

// Delivery is where an event stands in one queue.
type Delivery struct {
	Queue    string `json:"queue"`
	State    string `json:"state"`
	Attempts int    `json:"attempts"`
	Course
}

// Course is what has happened to a delivery, and what will.
type Course struct {
	Delivering bool `json:"delivering,omitempty"`
	// Burying says that the delivery dies if the attempt under way fails.
	Burying bool `json:"burying,omitempty"`
	// Dropping says that it is dropped when the attempt under way ends.
	Dropping bool `json:"dropping,omitempty"`
	// Blocked says that it waits behind an earlier event in an ordered queue.
	Blocked     bool      `json:"blocked,omitempty"`
	NextAttempt time.Time `json:"next_attempt,omitzero"`
	Replays     int       `json:"replays,omitempty"`
	History     []Attempt `json:"history,omitempty"`
}

// SentRequest is what the sender sent, with credentials hidden.
type SentRequest struct {
	Method   string      `json:"method"`
	Host     string      `json:"host"`
	URI      string      `json:"uri"`
	Client   string      `json:"client"`
	Header   http.Header `json:"headers"`
	BodySize int         `json:"body_size"`
	// Body need not be text, which JSON cannot carry exactly, so clients fetch it with Service.Body.
	Body []byte `json:"-"`
}

// Attempt is one try at delivering an event.
type Attempt struct {
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
	// Status is the receiver's, or 0 if it gave none.
	Status int `json:"status,omitempty"`
	// Reason is empty for a success.
	Reason string `json:"reason,omitempty"`
	// Reply is the start of the receiver's answer.
	Reply string `json:"reply,omitempty"`
	// Probe marks a try made while the receiver was down.
	Probe bool `json:"probe,omitempty"`
	// Free marks a failure that spent no attempt, because the receiver did no work.
	Free bool `json:"free,omitempty"`
}

// Duration is how long the attempt took, rounded for reading.
func (a Attempt) Duration() time.Duration {
	return time.Duration(a.Seconds * float64(time.Second)).Round(100 * time.Microsecond)
}

// Show returns all that is known of the event that req.ID names.
func (s *Service) Show(ctx context.Context, req Ref) (Detail, error) {
	match, err := s.findAny(ctx, req)
	if err != nil {
		return Detail{}, err
	}
	return s.detail(match)
}

// detailAfresh reads an event again.
func (s *Service) detailAfresh(stale *found) (Detail, error) {
	match, err := s.readKey(stale.gate, stale.key())
	if err != nil {
		return Detail{}, err
	}
	match.summary = stale.summary
	return s.detail(match)
}

// recalled returns what is known of an event apart from its stored deliveries.
func (f *found) recalled() Detail {
	detail := Detail{Event: Event{Ref: f.Ref, State: Unknown}, RememberedUntil: f.remembered.UTC(), Others: f.others}
	if f.summary == nil || f.summary.Arrived == 0 {
		detail.Coverage = f.coverage
	}
	if f.summary != nil {
		detail.Timeline, detail.Omitted = timeline(f.summary)
		detail.BodySize = f.summary.Size
	}
	if len(f.entries) > 0 {
		return detail
	}
	if f.summary != nil {
		// A receiver that lacks the event matters more than one that has it.
		events := f.pastEvents()
		detail.Event = events[max(slices.IndexFunc(events, func(e Event) bool { return e.State != string(history.Delivered) }), 0)]
	}
	if !f.remembered.IsZero() {
		if detail.State != Unknown {
			detail.Outcome = detail.State
		}
		detail.State = Remembered
	}
	return detail
}

func (s *Service) detail(match *found) (Detail, error) {
	detail := match.recalled()
	if len(match.entries) == 0 {
		return detail, nil
	}
	events := s.Store.Gate(match.Gate)
	redactor := match.gate.redactor()
	sent, err := match.request(events)
	if err == nil {
		detail.Request = shown(sent, &redactor)
	} else if !errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrNotFound) {
		return Detail{}, err
	} else if _, gone := events.Get(match.entries[0].Seq); errors.Is(gone, store.ErrNotFound) {
		// The event was delivered or dropped between the two reads, which is no damage.
		return s.detailAfresh(match)
	}

	urgency := []store.State{store.Dead, store.Pending, store.Delivered, store.Finished}
	slices.SortStableFunc(match.entries, func(a, b store.Entry) int { return slices.Index(urgency, a.State) - slices.Index(urgency, b.State) })
	for i := range match.entries {
		entry := &match.entries[i]
		entry.Damaged = entry.Damaged || sent == nil
		event, course := match.storedEvent(entry), newCourse(entry, events.Now(), redactor)
		if i == 0 {
			detail.Event, detail.Course = event, course
		}
		detail.Deliveries = append(detail.Deliveries, Delivery{Queue: entry.Queue, State: event.State, Attempts: entry.Attempts, Course: course})
	}
	if detail.State != store.Delivered.String() {
		detail.RememberedUntil = time.Time{}
	}
	return detail, nil
}

// request is [queue.ReadRequest] for an event that is stored.
func (f *found) request(events store.Events) (*store.Request, error) {
	if f.sealed != nil {
		return store.DecodeRequest(f.sealed)
	}
	return queue.ReadRequest(events, &f.entries[0])
}

func (g *Gate) redactor() redact.Redactor {
	return redact.Redactor{CredentialHeaders: g.CredentialHeaders}
}

// shown is the only way from a stored request to an operator. It hides the credentials, and redactor learns them.
func shown(sent *store.Request, redactor *redact.Redactor) *SentRequest {
	redactor.CredentialPath = sent.Header.Get(deliver.SecretPathHeader)
	header := redactor.Header(sent.Header)
	header.Del(deliver.SecretPathHeader)
	return &SentRequest{
		Method: sent.Method, Host: sent.Host, URI: redactor.URLs(sent.URI), Client: sent.RemoteAddr,
		Header: header, BodySize: len(sent.Body), Body: redactor.Body(sent.Body),
	}
}

func newCourse(entry *store.Entry, now time.Time, redactor redact.Redactor) Course {
	course := Course{Delivering: queue.InFlight(entry, now), Burying: entry.Bury, Dropping: entry.Drop != store.Stay, Blocked: entry.Blocked, Replays: entry.Replays}
	if entry.State == store.Pending && !course.Delivering && !course.Blocked {
		course.NextAttempt = entry.Due.UTC()
	}
	var reply string
	for i, attempt := range entry.History {
		// Redacting is slow, and a receiver that fails tends to give the same reply each time.
		if i == 0 || attempt.Reply != entry.History[i-1].Reply {
			reply = redactor.Reply(attempt.Reply)
		}
		course.History = append(course.History, Attempt{
			At: attempt.At.UTC(), Seconds: attempt.Duration.Seconds(), Status: attempt.Status,
			Reason: attempt.Reason, Reply: reply, Probe: attempt.Probe, Free: attempt.Free,
		})
	}
	return course
}

// Body returns the exact bytes of the event that req.ID names, but for a secret among them.
func (s *Service) Body(ctx context.Context, req Ref) ([]byte, error) {
	match, err := s.findAny(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(match.entries) == 0 {
		return nil, notKept(match)
	}
	sent, err := queue.ReadRequest(s.Store.Gate(match.Gate), &match.entries[0])
	if err != nil {
		return nil, match.refusal(err)
	}
	return shown(sent, new(match.gate.redactor())).Body, nil
}

func notKept(match *found) error {
	if match.remembered.IsZero() && len(match.entries) == 0 {
		return fail(NotFound, "the request of %q is not stored; the history has it as %s, and the sender's next copy will be taken", match.ID, match.recalled().State)
	}
	return fail(NotFound, "%q was delivered or erased, and only its id was kept; to have it again, forget the id and let the sender redeliver", match.ID)
}
