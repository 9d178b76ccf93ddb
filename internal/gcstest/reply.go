package gcstest

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
)

// A reply is a whole answer, made under the lock and sent outside it.
type reply struct {
	status  int
	header  http.Header
	body    []byte
	unsized bool // send no Content-Length
}

func emptyReply(status int) *reply { return &reply{status: status, header: http.Header{}} }

func jsonReply[T any](status int, value T) *reply {
	body, err := json.Marshal(value)
	must(err)
	return &reply{status: status, header: http.Header{"Content-Type": {"application/json; charset=UTF-8"}}, body: body}
}

// A refusal is an error as the service would report it.
type refusal struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Errors  []refusalDetail `json:"errors"`
}

type refusalDetail struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(code int, format string, args ...any) *refusal {
	message := fmt.Sprintf(format, args...)
	return &refusal{Code: code, Message: message, Errors: []refusalDetail{{reason(code), message}}}
}

func reason(code int) string {
	switch code {
	case http.StatusUnauthorized:
		return "required"
	case http.StatusForbidden:
		return "forbidden"
	case http.StatusNotFound:
		return "notFound"
	case http.StatusPreconditionFailed:
		return "conditionNotMet"
	case http.StatusTooManyRequests:
		return "rateLimitExceeded"
	}
	if code >= http.StatusInternalServerError {
		return "backendError"
	}
	return "invalid"
}

// errorReply reports err in the API that the call used. An error that is no
// refusal comes from a request that makes no sense, and is a 400.
func (c *call) errorReply(err error) *reply {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		r = refuse(http.StatusBadRequest, "%v", err)
	}
	switch {
	case r.Code == http.StatusNotModified:
		return emptyReply(r.Code)
	case c.xml:
		body := fmt.Appendf(nil, "<?xml version='1.0' encoding='UTF-8'?><Error><Code>%s</Code><Message>%s</Message></Error>",
			reason(r.Code), html.EscapeString(r.Message))
		return &reply{status: r.Code, header: http.Header{"Content-Type": {"application/xml"}}, body: body}
	}
	return jsonReply(r.Code, map[string]*refusal{"error": r})
}
