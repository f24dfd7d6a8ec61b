package redis

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/webhookgate/caddy-webhookgate/internal/keys"
)

// Config keeps ids and events in Redis or Valkey, for several nodes to share.
type Config struct {
	// A redis://, rediss:// or unix:// URL, or an {env.*} or {file.*} placeholder for one.
	// With master_name in its query, it names Sentinels.
	URL string `json:"url,omitempty"`

	// Whether the URL names nodes of a Redis Cluster.
	Cluster bool `json:"cluster,omitempty"`

	// What every key starts with, before a colon. Default: wg
	Prefix string `json:"prefix,omitempty"`

	// A PEM file of the certificate authorities to trust instead of the system's.
	CAFile string `json:"ca_file,omitempty"`

	// A PEM certificate and its key, for a Redis that asks clients for one.
	CertFile string `json:"cert_file,omitempty"`
	KeyFile  string `json:"key_file,omitempty"`

	// What must hold before a queued event is acknowledged.
	// Default: fsync, plus one replica under Sentinel or Cluster.
	Durability *Durability `json:"durability,omitempty"`
}

// Durability is what a queueing gate demands of Redis.
type Durability struct {
	// The event is in the append-only file and synced.
	Fsync bool `json:"fsync,omitempty"`

	// This many replicas have it.
	Replicas int `json:"replicas,omitempty"`

	// Nothing is checked: the operator vouches for this Redis.
	Unchecked bool `json:"unchecked,omitempty"`
}

// Target is a Config resolved and checked.
type Target struct {
	// Location names the data, and holds no credentials.
	Location string
	// Identity differs between any two configurations that cannot share clients.
	Identity string
	// LocalFolder, if it is set, is where this node notes what it needs to notice a loss of data that
	// happens while it is not running.
	LocalFolder string

	prefix     string
	durability Durability
	// connect makes a client. It does not touch the network.
	connect func(tuning) redis.UniversalClient
}

// tuning is what differs between a store's two clients. It overrides the URL's options.
type tuning struct {
	timeout   time.Duration
	poolSize  int
	onConnect func(context.Context, *redis.Conn) error
	// slots, if set, tells a Cluster client which node has which slot.
	slots func(context.Context) ([]redis.ClusterSlot, error)
}

// tunedFields points into a client's options. The library parses URLs into three unrelated types,
// for one server, Sentinel and Cluster, and none converts to another. Literals of this type have
// no keys, so that the compiler insists on every field.
type tunedFields struct {
	dialTimeout, readTimeout, writeTimeout             *time.Duration
	poolSize, pipelinePoolSize, protocol, dialAttempts *int
	obeyContext, disableIdentity                       *bool
	onConnect                                          *func(context.Context, *redis.Conn) error
}

// apply makes the settings that all kinds of client share.
func (t tuning) apply(o tunedFields) {
	// A sender is waiting for its answer, so a call dials once and ends at its context's deadline.
	*o.dialTimeout, *o.dialAttempts, *o.obeyContext = quickTimeout, 1, true
	*o.readTimeout, *o.writeTimeout = t.timeout, t.timeout
	*o.poolSize, *o.pipelinePoolSize = t.poolSize, t.poolSize
	// Nothing here needs RESP3, and the documented Redis user may not run CLIENT SETINFO.
	*o.protocol, *o.disableIdentity = 2, true
	*o.onConnect = t.onConnect
}

// noMaintenanceNotices turns off a feature of managed Redis that needs RESP3.
func noMaintenanceNotices() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// errURL stands in for the client library's errors. Those quote the URL or a piece of it, and would
// put the password in the log.
var errURL = errors.New("redis: the URL is not valid; write redis://[user:password@]host[:port][/db], rediss://… " +
	"or unix:///path, with special characters in the password percent-encoded and only known options after ?")

// Resolve expands the URL's placeholder, loads the certificates and checks the whole configuration.
// It does not touch the network, and its errors never contain the password.
func (c *Config) Resolve() (*Target, error) {
	address, err := keys.Resolve(c.URL)
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Host == "") != (parsed.Scheme == "unix") || cutsPassword(address, parsed) {
		return nil, errURL
	}
	target := &Target{prefix: cmp.Or(c.Prefix, "wg"), durability: Durability{Fsync: true, Replicas: 1}}
	if strings.ContainsAny(target.prefix, "{}") {
		return nil, errors.New("redis: the prefix cannot hold braces, which choose the slot in Redis Cluster")
	}
	sentinel := parsed.Query().Has("master_name")
	switch {
	case sentinel && c.Cluster:
		return nil, errors.New("redis: master_name is for Sentinel; remove it, or remove cluster")
	case sentinel:
		err = c.viaSentinel(address, target)
	case c.Cluster:
		err = c.viaCluster(address, target)
	default:
		target.durability.Replicas = 0
		err = c.direct(address, target)
	}
	if err != nil {
		return nil, err
	}
	if d := c.Durability; d != nil {
		if d.Replicas < 0 || d.Unchecked == (d.Fsync || d.Replicas > 0) {
			return nil, errors.New("redis: durability is fsync, replicas <n>, both of those, or unchecked")
		}
		target.durability = *d
	}
	target.Location += " prefix " + target.prefix
	target.Identity = fmt.Sprint(target.Location, target.durability, sha256.Sum256([]byte(address)),
		stampOf(c.CAFile), stampOf(c.CertFile), stampOf(c.KeyFile))
	return target, nil
}

// cutsPassword reports whether the password seems to have a /, ? or # that was not percent-encoded.
// Such a URL may still parse, with a piece of the password as its host, port or path, which logs
// would then show. The sign is an @ where none belongs, or any #.
func cutsPassword(address string, parsed *url.URL) bool {
	for option := range strings.SplitSeq(parsed.RawQuery, "&") {
		if name, _, _ := strings.Cut(option, "="); strings.Contains(option, "@") && name != "username" && name != "password" {
			return true
		}
	}
	return strings.Contains(address, "#") || strings.Contains(parsed.EscapedPath(), "@")
}

func (c *Config) direct(address string, target *Target) error {
	options, err := redis.ParseURL(address)
	if err != nil {
		return errURL
	}
	target.Location = fmt.Sprintf("%s db %d", options.Addr, options.DB)
	target.connect = func(t tuning) redis.UniversalClient {
		o := *options
		t.apply(tunedFields{
			&o.DialTimeout, &o.ReadTimeout, &o.WriteTimeout, &o.PoolSize, &o.PipelinePoolSize,
			&o.Protocol, &o.DialerRetries, &o.ContextTimeoutEnabled, &o.DisableIdentity, &o.OnConnect,
		})
		o.MaintNotificationsConfig, o.MinRetryBackoff = noMaintenanceNotices(), shortBackoff
		client := redis.NewClient(&o)
		t.watch(client)
		return client
	}
	return c.secure(options.TLSConfig)
}

// sentinelTimeout is how long one Sentinel may take to name the master.
const sentinelTimeout = 500 * time.Millisecond

func (c *Config) viaSentinel(address string, target *Target) error {
	options, err := redis.ParseFailoverURL(address)
	if err != nil || options.MasterName == "" {
		return errURL
	}
	// Unrelated deployments share master names, so the first Sentinel tells them apart.
	target.Location = fmt.Sprintf("Sentinel %s master %s db %d", options.SentinelAddrs[0], options.MasterName, options.DB)
	target.connect = func(t tuning) redis.UniversalClient {
		o := *options
		t.apply(tunedFields{
			&o.DialTimeout, &o.ReadTimeout, &o.WriteTimeout, &o.PoolSize, &o.PipelinePoolSize,
			&o.Protocol, &o.DialerRetries, &o.ContextTimeoutEnabled, &o.DisableIdentity, &o.OnConnect,
		})
		// The URL may ask for replicas, but they take no writes and their reads may be stale.
		o.ReplicaOnly, o.RouteByLatency, o.RouteRandomly = false, false, false
		// The client asks a Sentinel for the master within each dial, and tries the others only if that
		// one fails before the dial's time is up. So a dial gets the time of several Sentinels. Idle
		// connections would be dialled in the background, and read o while it is changed below.
		o.DialTimeout, o.MinIdleConns, o.PipelineMinIdleConns = 4*sentinelTimeout, 0, 0
		o.MinRetryBackoff = shortBackoff
		client := redis.NewFailoverClient(&o)
		t.watch(client)
		// The library has no separate timeouts for Sentinels. But it has copied the master's settings by
		// this point, and reads o again only to connect to a Sentinel, so these apply to Sentinels alone.
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout, o.MaxRetries = sentinelTimeout, sentinelTimeout, sentinelTimeout, -1
		return client
	}
	return c.secure(options.TLSConfig)
}

func (c *Config) viaCluster(address string, target *Target) error {
	options, err := redis.ParseClusterURL(address)
	if err != nil {
		return errURL
	}
	target.Location = "Cluster " + options.Addrs[0]
	target.connect = func(t tuning) redis.UniversalClient {
		o := *options
		t.apply(tunedFields{
			&o.DialTimeout, &o.ReadTimeout, &o.WriteTimeout, &o.PoolSize, &o.PipelinePoolSize,
			&o.Protocol, &o.DialerRetries, &o.ContextTimeoutEnabled, &o.DisableIdentity, &o.OnConnect,
		})
		o.MaintNotificationsConfig = noMaintenanceNotices()
		o.ReadOnly, o.RouteByLatency, o.RouteRandomly, o.ClusterSlots = false, false, false, t.slots
		client := redis.NewClusterClient(&o)
		client.OnNewNode(t.watch)
		return client
	}
	return c.secure(options.TLSConfig)
}

// secure adds the configured certificates to the TLS settings that the URL gave.
func (c *Config) secure(config *tls.Config) error {
	if config == nil && c.CAFile+c.CertFile+c.KeyFile != "" {
		return errors.New("redis: certificates are for TLS; start the URL with rediss://")
	}
	if c.CAFile != "" {
		authorities, err := os.ReadFile(c.CAFile)
		if err != nil {
			return fmt.Errorf("redis: ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("redis: ca_file %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile+c.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return fmt.Errorf("redis: client_cert: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return nil
}

// stampOf changes with a file's content, so that a reload picks up a renewed certificate. A file
// that cannot be read has already been reported by secure.
func stampOf(path string) [sha256.Size]byte {
	content, _ := os.ReadFile(path)
	return sha256.Sum256(content)
}
