package store

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	sampleRequest  = Request{Method: "POST", Host: "h", URI: "/", TLS: true, Header: http.Header{"A": {"1", "\xff"}}, Body: []byte("\x00body")}
	sampleSummary  = Summary{Key: Key{Tenant: "t", ID: "i"}, Type: "y", DeliveryID: "d", Subject: "s", Received: time.Unix(5, 6), Size: 7}
	sampleDelivery = Delivery{
		Version: 1<<63 + 1, State: Dead, Since: time.UnixMicro(2), Due: time.UnixMicro(3), Lane: 4, Group: 5, Size: 6,
		Attempts: 7, Replays: 8, Hastened: true, Bury: true, PausedFor: 9,
		History: []Attempt{{At: time.Unix(5, 6), Duration: 7, Status: 500, Reason: "r", Reply: "\xff", Probe: true, Free: true}},
	}
	sampleSettings = Settings{Version: 3, LaneRule: "subject", Pauses: []Pause{{From: time.UnixMicro(1), Until: time.UnixMicro(2)}}}
)

func sealRequest(r *Request) []byte {
	parts := r.Seal()
	return slices.Concat(parts[:]...)
}

// damagedForms returns sealed with each of its bits flipped, and cut at each of its bytes.
func damagedForms(sealed []byte) (forms [][]byte) {
	for bit := range 8 * len(sealed) {
		flipped := bytes.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		forms = append(forms, flipped, sealed[:bit/8])
	}
	return forms
}

func TestAnyFlippedBitOrLostByteIsNoticed(t *testing.T) {
	for _, damaged := range damagedForms(sealRequest(&sampleRequest)) {
		if _, err := DecodeRequest(damaged); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%x gave %v", damaged, err)
		}
	}
}

func TestDamageToOnePartOfAnEntrySparesTheOther(t *testing.T) {
	const seq = 1700000000000001
	summary, delivery := sampleSummary.Encode(), sampleDelivery.Encode()
	for _, damaged := range damagedForms(summary) {
		if e := DecodeEntry(seq, "q", Dead, damaged, delivery); !e.Damaged || DamagedSeq(e.ID) != seq || !reflect.DeepEqual(e.Delivery, sampleDelivery) {
			t.Fatalf("the summary %x gave %+v", damaged, e)
		}
	}
	for _, damaged := range damagedForms(delivery) {
		if e := DecodeEntry(seq, "q", Pending, summary, damaged); !e.Damaged || e.Version == 0 || e.State != Pending || e.Summary != sampleSummary {
			t.Fatalf("the delivery %x gave %+v", damaged, e)
		}
	}
}

func TestDamagedSettingsReadAsAPause(t *testing.T) {
	if got := DecodeSettings(sampleSettings.Encode()); !reflect.DeepEqual(got, sampleSettings) || got.Paused() {
		t.Fatalf("sound settings came back as %+v", got)
	}
	for _, damaged := range damagedForms(sampleSettings.Encode()) {
		if got := DecodeSettings(damaged); len(damaged) > 0 && (!got.Paused() || got.Version == 0) {
			t.Fatalf("%x gave %+v", damaged, got)
		}
	}
}

func TestSealedSizeIsTheLengthOfTheSealedForm(t *testing.T) {
	// A length takes another byte at 64 and at 8192.
	for _, length := range []int{0, 63, 64, 8191, 8192} {
		r := sampleRequest
		r.URI, r.Body = strings.Repeat("/", length), make([]byte, length)
		if got, want := r.SealedSize(), len(sealRequest(&r)); got != int64(want) {
			t.Errorf("with %d bytes: got %d, want %d", length, got, want)
		}
	}
}

func TestMeasureCoversAllThatIsStored(t *testing.T) {
	d := sampleDelivery
	d.History = slices.Repeat([]Attempt{{At: time.Now(), Duration: time.Hour, Status: 503, Reason: "receiver_status", Reply: strings.Repeat("x", 256)}}, HistoryLimit)
	d.Measure(&sampleSummary)
	if stored := int64(len(d.Encode())+len(sampleSummary.Encode())) + sampleSummary.Size; d.Size < stored {
		t.Errorf("%d bytes are stored, and %d counted", stored, d.Size)
	}
}

// fuzzCodec seals the input, or the checksum would turn all of it away unparsed.
func fuzzCodec[T Request | Summary | Delivery](f *testing.F, sample T, encode func(*T) []byte, decode func([]byte) (*T, error)) {
	seed := encode(&sample)
	if decoded, err := decode(seed); err != nil || !reflect.DeepEqual(decoded, &sample) {
		f.Fatalf("%+v came back as %+v, %v", sample, decoded, err)
	}
	f.Add(seed[:len(seed)-4])
	f.Fuzz(func(t *testing.T, unsealed []byte) {
		first, err := decode(Encoder(bytes.Clone(unsealed)).Seal())
		if err != nil {
			return
		}
		if second, err := decode(encode(first)); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzRequest(f *testing.F) {
	fuzzCodec(f, sampleRequest, sealRequest, DecodeRequest)
}

func FuzzSummary(f *testing.F) {
	fuzzCodec(f, sampleSummary, (*Summary).Encode, func(sealed []byte) (*Summary, error) {
		summary, err := DecodeSummary(sealed)
		return &summary, err
	})
}

func FuzzDelivery(f *testing.F) {
	fuzzCodec(f, sampleDelivery, (*Delivery).Encode, func(sealed []byte) (*Delivery, error) {
		delivery, err := DecodeDelivery(1, sealed)
		return &delivery, err
	})
}

func TestARequestIsSealedAlikeInPartsAndInOnePiece(t *testing.T) {
	if got, want := sampleRequest.AppendSealed([]byte("before")), append([]byte("before"), sealRequest(&sampleRequest)...); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestAddingToADecodedHeaderLeavesTheOthersAlone(t *testing.T) {
	long := strings.Repeat("x", 5000)
	header := http.Header{"A": {"1"}, "B": {"2", "", long}, "C": {}, "D": {"4"}, "E": {"5"}, "F": {"6"}, "G": {}, "H": {}}
	request, err := DecodeRequest((&Request{Header: header}).AppendSealed(nil))
	if err != nil {
		t.Fatal(err)
	}
	for name := range header {
		header.Add(name, "more of "+name)
		request.Header.Add(name, "more of "+name)
	}
	if !reflect.DeepEqual(request.Header, header) {
		t.Errorf("got %.20q, want %.20q", request.Header, header)
	}
}
