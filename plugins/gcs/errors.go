package gcs

import (
	"cmp"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"

	"github.com/tffs/tffs/filesystem"
)

var (
	errStalled = errors.New("the request stalled")
	errCut     = errors.New("the connection broke during the download")
	errDamaged = fmt.Errorf("%w: the bytes do not match their CRC32C", filesystem.ErrCorrupt)
)

// A statusError is an answer from the service other than success.
type statusError struct {
	code    int
	message string
	cause   error // the library's
}

// explain turns the library's errors for HTTP statuses into a statusError.
func explain(err error) error {
	if errors.Is(err, storage.ErrBucketNotExist) {
		return &statusError{http.StatusNotFound, "bucket does not exist", err}
	}
	if errors.Is(err, storage.ErrObjectNotExist) {
		return &statusError{http.StatusNotFound, fs.ErrNotExist.Error(), err}
	}
	api, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	var body struct{ Message, Details string } // downloads use the XML API
	_ = xml.Unmarshal([]byte(api.Body), &body) // the status alone will do
	e := &statusError{code: api.Code, message: fmt.Sprintf("HTTP %d %s", api.Code, http.StatusText(api.Code)), cause: err}
	if text := cmp.Or(api.Message, body.Details, body.Message); text != "" {
		e.message += fmt.Sprintf(": %q", text)
	}
	switch {
	case e.wantsBilling():
		e.message += "; set TFFS_GCS_BILLING_PROJECT to the project that pays"
	case e.code == http.StatusUnauthorized:
		e.message += "; credentials are missing or no longer valid"
	}
	return e
}

func (e *statusError) Error() string { return e.message }
func (e *statusError) Unwrap() error { return e.cause }

// Is leaves out 412, whose meaning depends on what was tried before.
func (e *statusError) Is(target error) bool {
	switch e.code {
	case http.StatusNotFound:
		return target == fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == fs.ErrPermission
	case http.StatusBadRequest:
		if e.damaged() {
			return target == filesystem.ErrCorrupt
		}
		return target == fs.ErrInvalid
	}
	return false
}

// The service has no codes for these two, only words.
func (e *statusError) damaged() bool {
	return e.badRequestAbout("crc32c") || e.badRequestAbout("checksum")
}
func (e *statusError) wantsBilling() bool { return e.badRequestAbout("requester pays") }

func (e *statusError) badRequestAbout(words string) bool {
	return e.code == http.StatusBadRequest && strings.Contains(strings.ToLower(e.message), words)
}

// status returns the HTTP status behind err, or 0.
func status(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.code
	}
	return 0
}

// unoffered reports whether the service says that it has no such operation.
func unoffered(err error) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && !e.wantsBilling() &&
		(e.code == http.StatusBadRequest || e.code == http.StatusMethodNotAllowed || e.code == http.StatusNotImplemented)
}

// transient reports whether sending the request again may help.
func transient(err error) bool {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.damaged() || e.code == http.StatusRequestTimeout || e.code == http.StatusTooManyRequests ||
			e.code >= http.StatusInternalServerError && e.code != http.StatusNotImplemented
	}
	if e, ok := errors.AsType[*auth.Error](err); ok && e.Response != nil {
		return e.Temporary()
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return !e.IsNotFound
	}
	if is[*tls.CertificateVerificationError](err) || errors.Is(err, http.ErrSchemeMismatch) {
		return false
	}
	// The library knows broken connections only by their wording on Unix.
	return is[net.Error](err) || storage.ShouldRetry(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) ||
		errors.Is(err, errStalled) || errors.Is(err, errCut) || errors.Is(err, errDamaged)
}

// inconclusive reports whether a request that failed with err may have had its
// effect, or may yet.
func inconclusive(err error) bool {
	if code := status(err); code != 0 {
		return code == http.StatusRequestTimeout || code >= http.StatusInternalServerError && code != http.StatusNotImplemented
	}
	e, ok := errors.AsType[*net.OpError](err)
	neverSent := ok && e.Op == "dial" || is[*auth.Error](err) || is[*tls.CertificateVerificationError](err)
	return !neverSent
}

// A doubtError is a failure after which a change may have been made.
type doubtError struct{ cause error }

func (e *doubtError) Error() string {
	return fmt.Sprint(filesystem.ErrOutcomeUnknown, ": ", e.cause)
}

func (e *doubtError) Unwrap() []error { return []error{filesystem.ErrOutcomeUnknown, e.cause} }

// outcomeUnknown keeps only the words of a cause that would tell callers that
// nothing changed.
func outcomeUnknown(err error) error {
	if is[*doubtError](err) {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, filesystem.ErrPrecondition) {
		err = errors.New(err.Error())
	}
	return &doubtError{err}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
