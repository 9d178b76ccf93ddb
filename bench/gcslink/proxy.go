package main

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"
)

// googleHosts returns the names that TensorFlow's client has built in.
func googleHosts() []string { return []string{"storage.googleapis.com", "www.googleapis.com"} }

// newProxy wraps h so that it also answers CONNECT for googleHosts. It ends the
// TLS tunnel itself and hands the requests inside to h; it never dials out.
func newProxy(h http.Handler, caFile string) (http.Handler, error) {
	cert, err := newCertificate(caFile)
	if err != nil {
		return nil, err
	}
	conf := &tls.Config{Certificates: []tls.Certificate{cert}, DynamicRecordSizingDisabled: true}
	tunnels := make(tunnelListener)
	go func() { _ = http.Serve(tunnels, h) }() // its listener never fails

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			h.ServeHTTP(w, r)
			return
		}
		if !slices.Contains(googleHosts(), r.URL.Hostname()) {
			http.Error(w, "gcslink stands in for Cloud Storage only", http.StatusForbidden)
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // a dead connection fails again in the tunnel
		tunnels <- openTunnel(tls.Server(conn, conf))
	}), nil
}

// tunnel is a connection whose first bytes have been read ahead.
type tunnel struct {
	net.Conn
	r io.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.r.Read(p) }

// openTunnel drops "Transfer-Encoding: identity" from the first request, since
// net/http answers it with 501. TensorFlow sends it with every empty POST, and
// opens a new connection for every request.
func openTunnel(conn net.Conn) net.Conn {
	var head bytes.Buffer
	r := bufio.NewReaderSize(conn, 16<<10)
	for head.Len() < http.DefaultMaxHeaderBytes {
		line, err := r.ReadSlice('\n')
		if !bytes.EqualFold(line, []byte("Transfer-Encoding: identity\r\n")) {
			head.Write(line)
		}
		if err != nil || len(line) <= len("\r\n") {
			break
		}
	}
	return tunnel{conn, io.MultiReader(&head, r)}
}

// tunnelListener accepts the connections that are sent to it.
type tunnelListener chan net.Conn

func (l tunnelListener) Accept() (net.Conn, error) { return <-l, nil }
func (l tunnelListener) Close() error              { return nil }
func (l tunnelListener) Addr() net.Addr            { return &net.TCPAddr{} }

// newCertificate makes a throwaway CA, writes its certificate to caFile and
// returns a server certificate for googleHosts. No key leaves the process.
func newCertificate(caFile string) (tls.Certificate, error) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)
	ca := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "gcslink throwaway CA"},
		NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "gcslink"},
		NotBefore: from, NotAfter: until,
		DNSNames:    googleHosts(),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, server, ca, key.Public(), caKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	err = os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER}), 0o644)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
