package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"time"

	"go.step.sm/crypto/keyutil"

	"github.com/autosignca/autosign-ca/internal/duration"
)

// CRLLife is long because an agent with an expired CRL cannot fetch a new one, and 7.x agents never try.
const CRLLife = 15 * duration.Year

// SignCRL issues a CRL of ca, whose key this must be.
func SignCRL(ca *x509.Certificate, key crypto.Signer, number *big.Int, entries []x509.RevocationListEntry, now time.Time) ([]byte, error) {
	if !keyutil.Equal(ca.PublicKey, key.Public()) { // which crypto/x509 does not check
		return nil, fmt.Errorf("the key is not that of %q", ca.Subject.CommonName)
	}
	// Old CAs may lack these two, without which crypto/x509 does not sign.
	issuer := *ca
	issuer.KeyUsage |= x509.KeyUsageCRLSign
	if len(issuer.SubjectKeyId) == 0 {
		sum := sha256.Sum256(ca.RawSubjectPublicKeyInfo)
		issuer.SubjectKeyId = sum[:20]
	}
	return x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: number, RevokedCertificateEntries: entries, ThisUpdate: now.Add(-Backdate), NextUpdate: now.Add(CRLLife),
	}, &issuer, key)
}

// RevocationTime is the date of an entry in a CRL that is signed now. It is no later than the
// CRL's own, backdated one: Java passes over a revocation that lies ahead of its clock.
func RevocationTime(revoked, now time.Time) time.Time {
	if signed := now.Add(-Backdate); revoked.After(signed) {
		return signed
	}
	return revoked
}

// Number returns a CRL's number, which is 0 if it has none.
func Number(crl *x509.RevocationList) *big.Int {
	if crl.Number == nil {
		return new(big.Int)
	}
	return crl.Number
}

// Next returns the number after n.
func Next(n *big.Int) *big.Int { return new(big.Int).Add(n, big.NewInt(1)) }

// ParseCRLs reads every CRL in PEM data, of which there must be one.
func ParseCRLs(data []byte) ([]*x509.RevocationList, error) {
	return parseBlocks(data, "X509 CRL", x509.ParseRevocationList)
}

// CRLsPEM encodes CRLs as Puppet serves them.
func CRLsPEM(ders [][]byte) []byte {
	var data []byte
	for _, der := range ders {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})...)
	}
	return data
}

// IssuedCRL reports whether ca signed crl.
func IssuedCRL(ca *x509.Certificate, crl *x509.RevocationList) bool {
	return bytes.Equal(crl.RawIssuer, ca.RawSubject) && ca.CheckSignature(crl.SignatureAlgorithm, crl.RawTBSRevocationList, crl.Signature) == nil
}

// CRLs returns, for each CA of the chain, its highest-numbered CRL among crls. Agents need them all.
func (c Chain) CRLs(crls []*x509.RevocationList) ([]*x509.RevocationList, error) {
	found := make([]*x509.RevocationList, len(c))
	for i, ca := range c {
		own := slices.DeleteFunc(slices.Clone(crls), func(crl *x509.RevocationList) bool { return !IssuedCRL(ca, crl) })
		if len(own) == 0 {
			return nil, fmt.Errorf("there is no CRL that %q signed", ca.Subject.CommonName)
		}
		found[i] = slices.MaxFunc(own, func(a, b *x509.RevocationList) int { return Number(a).Cmp(Number(b)) })
	}
	return found, nil
}

// Lists reports whether crl revokes cert's serial.
func Lists(crl *x509.RevocationList, cert *x509.Certificate) bool {
	return slices.ContainsFunc(crl.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool {
		return e.SerialNumber.Cmp(cert.SerialNumber) == 0
	})
}
