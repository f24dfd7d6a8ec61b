package scheme

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// customName is the name of a scheme that is not a preset.
const customName = "custom"

// Compile checks a scheme and a gate's options, and fills in their defaults.
func Compile(s Scheme, o Options) (*Engine, error) {
	s.Name = cmp.Or(s.Name, customName)
	s, err := s.withSettings(o.Settings)
	if err == nil && s.JWT != nil {
		s, err = s.withJWT()
	}
	if err != nil {
		return nil, err
	}
	if err := s.checkTokenPlace(o); err != nil {
		return nil, err
	}
	s = s.withDefaults(o)
	if err := s.checkOptions(o); err != nil {
		return nil, err
	}
	// A token or a format of its own is what a description cannot express.
	if !s.traits.Token && s.traits.Format == nil {
		if err := s.checkDescription(); err != nil {
			return nil, err
		}
	}
	e := newEngine(s)
	e.readsBatches = o.ReadBatches
	if err := e.setLifetimes(o); err != nil {
		return nil, err
	}
	return e, nil
}

// CompileAlone compiles a preset for use without a gate, as by a command or a
// signer. It supplies the options that only a running gate depends on.
func CompileAlone(s Scheme, o Options) (*Engine, error) {
	if s.ID == nil && o.ID == nil {
		o.ID = &IDRule{JSON: "id"}
	}
	o.Settings = maps.Collect(maps.All(o.Settings))
	for _, setting := range s.AllSettings() {
		if setting.Need == ForHandshake && o.Settings[setting.Name] == nil {
			o.Settings[setting.Name] = []string{NewID()} // random, so that no handshake passes
		}
	}
	return Compile(s, o)
}

// Variant returns an engine for an altered copy of [Engine.Scheme], to find out
// whether a sender signed in that other way. It checks nothing about the copy
// and accepts any signed time, so it must never decide what a gate lets in.
func (e *Engine) Variant(s Scheme) *Engine {
	variant := newEngine(s)
	variant.anyTime = true
	return variant
}

// newEngine works out once what every request would otherwise repeat. It takes
// a description that has its defaults, and leaves the lifetimes unset.
func newEngine(s Scheme) *Engine {
	e := &Engine{scheme: s, format: s.traits.Format, primitive: primitives[s.Algorithm]}
	if s.traits.Token {
		e.format, e.primitive = tokenFormat{}, primitive{family: familyToken}
		if s.Signature.JSON != "" {
			e.format = bodyTokenFormat{}
		} else if s.Signature.Query != "" {
			e.format = queryTokenFormat{}
		}
	} else if e.format == nil && s.UnsignedBody {
		e.format = fieldsFormat{}
	} else if e.format == nil {
		e.format = Described{}
	}
	e.signatureHeader = s.header(s.Signature.Header)
	e.query, e.formQuery = s.queries()
	e.hasFields = s.Signature.field() != field{} || s.Timestamp != nil && s.Timestamp.field() != field{}
	e.signsURL = s.hasPart(PartURL)
	e.needsOrigin = s.traits.NeedsOrigin || e.signsURL || s.hasPart(PartURI) || s.hasPart(PartPath)
	e.idHeader = s.header(s.ID.Header)
	e.idSigned = s.ID.Header != "" && e.signsNothing()
	if subject := s.traits.Subject; subject != nil {
		e.subjectHeader = s.header(subject.Header)
	}
	if s.Type != nil {
		e.typeHeader = s.header(s.Type.Header)
	}
	if t := s.Timestamp; t != nil {
		e.timeHeader = s.header(t.Header)
		if t.Field != "" {
			e.timePrefix = t.Field + "="
		}
	}
	for i, p := range s.Signed {
		compiled := part{Part: p}
		if p.Header != "" {
			compiled.header, compiled.boundary = s.header(p.Header), s.boundaryOf(i)
			e.idSigned = e.idSigned || strings.EqualFold(p.Header, s.ID.Header)
		}
		// A field of a body that is signed whole cannot change apart from it.
		if p.Query != "" || p.field().inBody() && s.UnsignedBody {
			compiled.boundary = s.boundaryOf(i)
		}
		e.parts = append(e.parts, compiled)
	}
	label, comma := strings.CutSuffix(s.Signature.Prefix, ",")
	e.commaAfterLabel = comma && httpToken.MatchString(label) && strings.Trim(s.Signature.Separator, " ") == "" && e.timePrefix == ""
	e.publicPrefix = s.traits.PublicEntries.Prefix
	e.deliveryHeader = s.header(s.traits.DeliveryHeader)
	if e.deliveryHeader == nil && !e.idSigned {
		e.deliveryHeader = e.idHeader
	}
	return e
}

// withDefaults returns a copy that shares nothing Compile goes on to change.
func (s Scheme) withDefaults(o Options) Scheme {
	s.KeyEncoding = cmp.Or(s.KeyEncoding, Text)
	s.Signature.Encoding = cmp.Or(s.Signature.Encoding, Hex)
	s.ID = cmp.Or(o.ID, s.ID)
	s.Type = cmp.Or(o.Type, s.Type)
	s.traits.Subject = cmp.Or(o.Subject, s.traits.Subject)
	if o.ID != nil || !s.preset {
		// Whoever writes an id rule vouches for the content that it may hash.
		s.traits.Unique, s.traits.IDScope = &Uniqueness{}, ""
	}
	if o.Type != nil {
		s.traits.OtherType = ""
	}
	if s.PlainHandshake != nil {
		s.traits.Handshake = s.PlainHandshake.Handshake()
	}
	s.Signature.Query = cmp.Or(s.Signature.Query, o.TokenQuery)
	if s.traits.Token && s.Signature.field() == (field{}) {
		s.Signature.Header = cmp.Or(s.Signature.Header, o.TokenHeader, authorization)
	}
	if s.Timestamp != nil {
		timestamp := *s.Timestamp
		timestamp.Format = cmp.Or(timestamp.Format, Unix)
		s.Timestamp = &timestamp
	}
	s.Methods = slices.Clone(s.Methods)
	for i, method := range s.Methods {
		s.Methods[i] = strings.ToUpper(method)
	}
	if len(s.Methods) == 0 {
		s.Methods = []string{http.MethodPost}
	}
	s.Signed = slices.Clone(s.Signed)
	for i, part := range s.Signed {
		if part == (Part{Name: PartID}) && s.ID != nil && s.ID.Header != "" {
			s.Signed[i] = Part{Header: s.ID.Header}
		}
	}
	return s
}
