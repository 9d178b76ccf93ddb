package gcs

import (
	"crypto/tls"
	"crypto/x509"
)

// Trust makes the plugin's own transport accept a test server's certificate.
func (p *Plugin) Trust(cert *x509.Certificate) {
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	p.transport.TLSClientConfig = &tls.Config{RootCAs: roots}
}
