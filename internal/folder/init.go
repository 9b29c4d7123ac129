package folder

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/autosignca/autosign-ca/internal/config"
	"github.com/autosignca/autosign-ca/internal/names"
	"github.com/autosignca/autosign-ca/internal/pki"
	"github.com/autosignca/autosign-ca/internal/store"
)

// InitOptions describe a new CA. Hostnames and Listen go into a new ca.yaml.
type InitOptions struct {
	KeyType   pki.KeyType
	Hostnames []names.Alt
	Listen    string
	// By is the operator, for the audit trail.
	By string
}

// Init makes a root, a signing CA, a store and, if there is none, a configuration. It returns the bundle.
func (f Folder) Init(ctx context.Context, o InitOptions) (bundle []byte, err error) {
	err = f.Create(ctx, func() (Contents, error) {
		contents, err := f.configure(o)
		if err != nil {
			return contents, err
		}
		c, now := contents.Config, time.Now().UTC()
		rootKey, err := NewKey(contents, o.KeyType, RootKeyFile)
		if err != nil {
			return contents, err
		}
		var key crypto.Signer
		if c.CA.Key.IsZero() {
			key, err = NewKey(contents, o.KeyType, KeyFile)
		} else {
			key, err = f.SigningKey(ctx, c)
		}
		if err != nil {
			return contents, err
		}
		issuer, err := pki.NewCA(append(c.Server.Hostnames, "DNS:puppet")[0].Value(), rootKey, key, now)
		if err != nil {
			return contents, err
		}
		bundle = issuer.PEM()
		chain := &store.Chain{Bundle: bundle, BundleAt: now, CRLs: make([][]byte, 2), CRLAt: now, Number: new(big.Int)}
		for i, key := range []crypto.Signer{key, rootKey} {
			if chain.CRLs[i], err = pki.SignCRL(issuer.Chain[i], key, new(big.Int), nil, now); err != nil {
				return contents, err
			}
		}
		created := store.Event{At: now, Action: store.Created, By: o.By, Detail: issuer.Signing().Subject.CommonName}
		contents.Fill = func(add func(store.Change) error) error {
			return add(store.Change{Chain: chain, Events: []store.Event{created}})
		}
		return contents, nil
	})
	if err == nil {
		f.CopyBundle(bundle)
	}
	return bundle, err
}

// NewKey makes a key, and adds it to the files, encrypted if the configuration has a password.
func NewKey(contents Contents, keyType pki.KeyType, file string) (crypto.Signer, error) {
	password, err := KeyPassword(contents.Config)
	if err != nil {
		return nil, err
	}
	key, err := keyType.Generate()
	if err != nil {
		return nil, err
	}
	contents.Files[file], err = pki.KeyPEM(key, password)
	return key, err
}

// configure returns contents with the configuration that is there, or else a new one.
func (f Folder) configure(o InitOptions) (Contents, error) {
	contents := Contents{Files: map[string][]byte{}}
	var err error
	if f.Config != "" || f.has(ConfigFile) {
		if len(o.Hostnames) > 0 || o.Listen != "" {
			return contents, fmt.Errorf("%s is never overwritten; set server.hostnames and server.listen there, in place of the flags", f.ConfigPath())
		}
		contents.Config, err = f.LoadConfig()
		return contents, err
	}
	path, err := filepath.Abs(f.ConfigPath())
	if err != nil {
		return contents, err
	}
	contents.Files[ConfigFile] = newConfig(o)
	if contents.Config, err = config.Parse(path, contents.Files[ConfigFile], f.Getenv); err != nil && o.Listen != "" {
		err = errors.New(`--listen: want an address and a port, such as "127.0.0.1:8140" or ":8140"`)
	}
	return contents, err
}

// NewSecret returns a token secret of 256 random bits and more.
func NewSecret() string { return rand.Text() + rand.Text() }

func newConfig(o InitOptions) []byte {
	hostnames := o.Hostnames
	if len(hostnames) == 0 {
		hostnames = []names.Alt{names.DNS("puppet")}
		host, _ := os.Hostname()
		if own := names.DNS(host); own.IsPlain() && own != hostnames[0] {
			hostnames = append(hostnames, own)
		}
	}
	quoted := make([]string, len(hostnames))
	for i, name := range hostnames {
		quoted[i] = strconv.Quote(name.Value())
	}
	return fmt.Appendf(nil, configTemplate, NewSecret(), cmp.Or(o.Listen, config.Default().Server.Listen), strings.Join(quoted, ", "))
}

const configTemplate = `# Autosign CA. Relative paths start at this file's folder.
# After a change, run "ca reload".

general:
  loglevel: info

jwt_token:
  # Whoever has this secret can mint tokens, and so admit nodes.
  secret: %q
  # A new token's life.
  validity: 2h
  # Lets its tokens grant alt names, authorization facts and --replace.
  privileged: true
  # Tokens that a hook or the autosign gem spent here are taken in at every start.
  journalfile: hook-journal.db

server:
  # ":8140" listens on every address. A change takes a restart.
  listen: %q
  # The names by which agents reach this CA. Loopback is always covered.
  hostnames: [%s]

ca:
  # A certificate's life.
  ttl: 5y
  # Your servers' names: only a token that names one exactly can admit it.
  # protected: ["compiler*.example.com", puppetdb.example.com]

# With no policy, a token with no facts of its own lets its node choose any pp_role.
# policy:
#   rules:
#     - name: web
#       match: "web*.example.com"
#       facts: {pp_role: {set: web}}
`
