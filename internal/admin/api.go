package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/webhookgate/caddy-webhookgate/internal/telemetry/activity"
)

// Prefix is where the operations are in Caddy's admin API.
const Prefix = "/webhook-gate/"

// Operation ties a method of Service to its route, for both the server and the client.
// A result of []byte travels as it is, and any other as JSON.
type Operation[R Request, Result any] struct {
	method, path string
	run          func(*Service, context.Context, R) (Result, error)
}

// The operations of the admin API.
var (
	OpStatus          = Operation[StatusRequest, Status]{http.MethodGet, "status", (*Service).Status}
	OpEvents          = Operation[EventsRequest, EventPage]{http.MethodGet, "events", (*Service).Events}
	OpShow            = Operation[Ref, Detail]{http.MethodGet, "event", (*Service).Show}
	OpBody            = Operation[Ref, []byte]{http.MethodGet, "event/body", (*Service).Body}
	OpExport          = Operation[ExportRequest, ExportPage]{http.MethodGet, "export", (*Service).Export}
	OpReplay          = Operation[ActionRequest, Progress]{http.MethodPost, "replay", (*Service).Replay}
	OpDrop            = Operation[ActionRequest, Progress]{http.MethodPost, "drop", (*Service).Drop}
	OpBury            = Operation[EventChangeRequest, Buried]{http.MethodPost, "bury", (*Service).Bury}
	OpForget          = Operation[EventChangeRequest, Forgotten]{http.MethodPost, "forget", (*Service).Forget}
	OpErase           = Operation[EraseRequest, Erased]{http.MethodPost, "erase", (*Service).Erase}
	OpPause           = Operation[ChangeRequest, Paused]{http.MethodPost, "pause", (*Service).Pause}
	OpResume          = Operation[ChangeRequest, Paused]{http.MethodPost, "resume", (*Service).Resume}
	OpDismiss         = Operation[DismissRequest, Dismissed]{http.MethodPost, "dismiss", (*Service).Dismiss}
	OpRejections      = Operation[GateRequest, Rejections]{http.MethodGet, "rejections", (*Service).Rejections}
	OpCapture         = Operation[GateRequest, activity.Capture]{http.MethodGet, "capture", (*Service).Capture}
	OpStartCapture    = Operation[StartCaptureRequest, activity.Capture]{http.MethodPost, "capture/start", (*Service).StartCapture}
	OpStopCapture     = Operation[StopCaptureRequest, activity.Capture]{http.MethodPost, "capture/stop", (*Service).StopCapture}
	OpCapturedRequest = Operation[CapturedRef, []byte]{http.MethodGet, "capture/request", (*Service).CapturedRequest}
	OpCapturedCause   = Operation[CapturedRef, Cause]{http.MethodGet, "capture/cause", (*Service).CapturedCause}
)

// operations lists the operations that are served.
var operations = []interface {
	route(*http.ServeMux, Provider)
}{
	OpStatus, OpEvents, OpFollow, OpShow, OpBody, OpReplay, OpDrop, OpBury, OpForget, OpErase, OpPause, OpResume,
	OpRejections, OpCapture, OpStartCapture, OpStopCapture, OpCapturedRequest, OpCapturedCause,
	OpDismiss, OpExport, backupRoute{}, restoreRoute{},
}

// Provider runs use with the service of the moment, whose store stays open until use returns.
type Provider func(use func(*Service) error) error

// NewAPI serves every operation under Prefix. It leaves access control to Caddy's admin endpoint.
func NewAPI(provide Provider) http.Handler {
	mux := http.NewServeMux()
	for _, op := range operations {
		op.route(mux, provide)
	}
	return mux
}

func (op Operation[R, Result]) route(mux *http.ServeMux, provide Provider) {
	mux.HandleFunc(op.method+" "+Prefix+op.path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		var result Result
		req, err := readRequest[R](r)
		if err == nil {
			err = provide(func(s *Service) (err error) {
				result, err = op.run(s, r.Context(), req)
				return err
			})
		}
		if err != nil {
			failure := AsError(err)
			writeJSON(w, failure.HTTPStatus(), failure)
		} else if raw, ok := any(result).([]byte); ok {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(raw) // a write fails only if the client has gone
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	})
}

// readRequest refuses what would silently widen an action: filters sent in a body, and a
// filter left empty, as by an unset variable.
func readRequest[R Request](r *http.Request) (none R, _ error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || r.ContentLength != 0 {
		return none, fail(BadRequest, "parameters go in the URL's query, percent-encoded")
	}
	for name := range values {
		if r.Method == http.MethodPost && name != "cursor" && values.Get(name) == "" {
			return none, fail(BadRequest, "parameter %q is empty", name)
		}
	}
	return Decode[R](values)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a write fails only if the client has gone
}
