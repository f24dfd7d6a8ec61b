package scheme

import "github.com/webhookgate/caddy-webhookgate/internal/scheme/skim"

// findings are the texts that a gate wants from a verified event's JSON. They are looked up together,
// because a pass over a body costs about as much as to verify it.
type findings [findingCount]string

const (
	foundID = iota
	foundIDScope
	foundType
	foundSubject
	findingCount
)

// queries returns what to ask of an event's document, and of the JSON that [Traits.FormJSON] takes from it.
func (s *Scheme) queries() (ofDocument, ofForm skim.Query) {
	var paths, formPaths [findingCount][]string
	if s.ID.JSON != "" {
		paths[foundID], paths[foundIDScope] = []string{s.ID.JSON}, []string{s.traits.IDScope}
	}
	if s.Type != nil && s.Type.JSON != "" {
		paths[foundType] = []string{s.Type.JSON, s.traits.OtherType}
	}
	if subject := s.traits.Subject; subject != nil && s.traits.FormJSON != nil {
		formPaths[foundSubject] = subject.JSON
	} else if subject != nil {
		paths[foundSubject] = subject.JSON
	}
	return skim.NewQuery(paths[:]...), skim.NewQuery(formPaths[:]...)
}

func (f *findings) add(query skim.Query, document []byte) {
	if document = jsonIn(document); document != nil {
		query.Find(document, f[:])
	}
}

// scopedID returns the id, behind its scope if it has one.
func (f *findings) scopedID() string {
	if f[foundID] != "" && f[foundIDScope] != "" {
		return f[foundIDScope] + ":" + f[foundID]
	}
	return f[foundID]
}
