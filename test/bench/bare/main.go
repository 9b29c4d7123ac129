// Command bare is the benchmark's yardstick: the least that a hook in Go can do
// with YAML, a JWT and bbolt. It lacks most checks, so never let it decide for a site.
package main

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/golang-jwt/jwt/v5"
	bolt "go.etcd.io/bbolt"
	"go.yaml.in/yaml/v3"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bare: error:", err)
		os.Exit(1)
	}
}

func run() error {
	var settings struct {
		JWT struct{ Secret, JournalFile string } `yaml:"jwt_token"`
	}
	text, err := os.ReadFile(os.Getenv("AUTOSIGN_CONFIG"))
	if err := errors.Join(err, yaml.Unmarshal(text, &settings)); err != nil {
		return err
	}
	token, err := readToken()
	if err != nil {
		return err
	}
	var claims struct {
		jwt.RegisteredClaims
		Data string
	}
	var data struct{ UUID string }
	_, err = jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return []byte(settings.JWT.Secret), nil })
	if err := errors.Join(err, json.Unmarshal([]byte(claims.Data), &data)); err != nil {
		return err
	}
	return spend(settings.JWT.JournalFile, []byte(data.UUID))
}

// readToken verifies the request, which in the benchmark ends with its token.
func readToken() (string, error) {
	input, err := io.ReadAll(os.Stdin)
	block, _ := pem.Decode(input)
	if block == nil {
		return "", errors.Join(err, errors.New("the input is not PEM"))
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return "", err
	}
	const start = "eyJhbGci"
	_, rest, _ := bytes.Cut(request.RawTBSCertificateRequest, []byte(start))
	return start + string(rest), request.CheckSignature()
}

func spend(path string, id []byte) error {
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Update(func(tx *bolt.Tx) error {
		spent, err := tx.CreateBucketIfNotExists([]byte("spent"))
		if err != nil {
			return err
		}
		if spent.Get(id) != nil {
			return errors.New("the token is spent")
		}
		return spent.Put(id, []byte{1})
	})
}
