package admin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/backup"
)

const (
	// failureTrailer says why a backup that had begun was not finished.
	failureTrailer = "Webhook-Gate-Error"
	// stallTime is how long either end of a backup waits for the other, and how long a batch may take to
	// arrive. A whole backup takes as long as it needs.
	stallTime = 2 * time.Minute
)

// BackupRequest asks for a backup, which is always of the whole store.
type BackupRequest struct{}

func (BackupRequest) isRequest() {}

// Backup writes a backup of the store to out.
func (s *Service) Backup(ctx context.Context, out io.Writer) error {
	configured := map[string][]string{}
	for _, gate := range s.Gates {
		configured[gate.Name] = queueNames(gate.Queues)
		// A full store can still be backed up, and history may always lack its latest notes.
		_ = s.History(gate.Name).Flush()
	}
	s.Audit(Change{Action: "backup"})
	err := backup.Write(ctx, out, s.Store, configured)
	if errors.Is(err, backup.ErrMoving) || errors.Is(err, backup.ErrReset) {
		return fail(Conflict, "%v", err)
	}
	return err
}

// backupRoute serves a backup as one stream, because only one reader can keep it consistent.
type backupRoute struct{}

func (backupRoute) route(mux *http.ServeMux, provide Provider) {
	mux.HandleFunc(http.MethodGet+" "+Prefix+"backup", func(w http.ResponseWriter, r *http.Request) {
		out := &streamWriter{ResponseWriter: w}
		_, err := readRequest[BackupRequest](r)
		if err == nil {
			err = provide(func(s *Service) error { return s.Backup(r.Context(), out) })
		}
		if err == nil {
			return
		}
		// A stream that has begun lacks its checksum, so even a client that ignores trailers has no backup.
		if failure := AsError(err); out.begun {
			w.Header().Set(failureTrailer, failure.Message)
		} else {
			writeJSON(w, failure.HTTPStatus(), failure)
		}
	})
}

// streamWriter leaves the status open until the first write, and keeps a client that has stopped reading
// from holding the store open for ever.
type streamWriter struct {
	http.ResponseWriter
	begun bool
}

func (w *streamWriter) Write(p []byte) (int, error) {
	if !w.begun {
		w.begun = true
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Trailer", failureTrailer)
	}
	// Without deadlines, the stream still works.
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(stallTime))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return w.ResponseWriter.Write(p)
}

// Backup starts a backup on a running Caddy. The stream's errors, like its own, are of type *Error.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	stream := &backupStream{cancel: cancel, stalled: time.AfterFunc(stallTime, func() { cancel(errors.New("it has stopped answering")) })}
	unhurried := *c
	unhurried.http.Timeout = 0
	var err error
	if stream.response, err = unhurried.open(ctx, http.MethodGet, "backup", BackupRequest{}, nil); err != nil { //nolint:bodyclose // The stream closes it.
		stream.stalled.Stop()
		cancel(nil)
		return nil, err
	}
	return stream, nil
}

type backupStream struct {
	response *http.Response
	stalled  *time.Timer
	cancel   context.CancelCauseFunc
}

func (s *backupStream) Read(p []byte) (int, error) {
	s.stalled.Reset(stallTime)
	defer s.stalled.Stop()
	n, err := s.response.Body.Read(p)
	if failure := s.response.Trailer.Get(failureTrailer); failure != "" {
		return n, fail(StoreFailed, "%s", failure)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return n, fail(Unreachable, "the stream from Caddy broke off: %v", err)
	}
	return n, err
}

func (s *backupStream) Close() error {
	defer s.cancel(nil)
	s.stalled.Stop()
	return s.response.Body.Close()
}
