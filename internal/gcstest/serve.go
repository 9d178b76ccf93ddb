package gcstest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// serve takes one request through its stages, at each of which a fault may
// strike. A stage that returns no result breaks the connection.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	c := route(r)
	in, latency := s.arrive(c)
	var rep *reply
	if c.receive(in) && s.delay(latency) {
		rep = s.carryOut(c, in)
	}
	if rep != nil {
		rep = s.beforeReply(c, in, rep)
	}
	s.depart(c)
	if rep == nil || !c.send(w, in, rep) {
		panic(http.ErrAbortHandler)
	}
}

func (s *Server) arrive(c *call) (*Injection, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.Index, c.depth = len(s.log), s.depth+1
	s.log = append(s.log, c.Request)
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	return s.pick(c.Request), s.opts.Latency
}

func (s *Server) depart(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
	s.depth = max(s.depth, c.depth)
}

func (s *Server) delay(d time.Duration) bool {
	if d == 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-s.closed:
		return false
	}
}

// receive reads the request's body and reports whether all of it came.
func (c *call) receive(in *Injection) bool {
	var body bytes.Buffer
	act := in.at(midRequest)
	if act == actDrop || act == actHold {
		// A streamed body has no known middle; this much is past its headers.
		half := int64(512)
		if c.http.ContentLength >= 0 {
			half = c.http.ContentLength / 2
		}
		_, _ = io.CopyN(&body, c.http.Body, half) // a real error comes again below
		in.strike()
		if act == actDrop || !in.hold(c.http.Context().Done()) {
			return false
		}
	}
	if _, err := body.ReadFrom(c.http.Body); err != nil {
		return false
	}
	c.body = body.Bytes()
	if act == actFlip {
		in.strike()
		flip(c.payload())
	}
	return true
}

// payload returns the part of the body that is object data.
func (c *call) payload() []byte {
	if c.Kind != KindUpload && c.Kind != KindUploadChunk {
		return nil
	}
	if c.Kind == KindUploadChunk || c.Query.Get("uploadType") != "multipart" {
		return c.body
	}
	_, data, err := splitMultipart(c.Header.Get("Content-Type"), c.body)
	if err != nil {
		return nil
	}
	start := bytes.LastIndex(c.body, data)
	return c.body[start : start+len(data)]
}

func flip(data []byte) {
	if len(data) > 0 {
		data[len(data)/2] ^= 1
	}
}

// carryOut gives the request its effect, unless a fault comes first.
func (s *Server) carryOut(c *call, in *Injection) *reply {
	switch in.at(beforeEffect) {
	case actStatus:
		in.strike()
		return s.injectStatus(c, in)
	case actHook:
		in.strike()
		in.fault.hook(*c.Request)
	case actHold:
		return s.applyOnRelease(c, in, s.expect(in))
	case actLate:
		done := s.expect(in)
		s.running.Go(func() { s.applyOnRelease(c, in, done) })
		return nil
	}
	return s.apply(c)
}

// expect makes Release wait until the returned channel is closed.
func (s *Server) expect(in *Injection) chan struct{} {
	done := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	in.pending = append(in.pending, done)
	return done
}

func (s *Server) applyOnRelease(c *call, in *Injection, done chan struct{}) *reply {
	defer close(done)
	if !in.hold(nil) {
		return nil
	}
	return s.apply(c)
}

func (s *Server) injectStatus(c *call, in *Injection) *reply {
	rep := c.errorReply(refuse(in.fault.status, "injected fault: %s", in.fault))
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Status == 0 {
		c.record(rep)
	}
	return rep
}

func (c *call) record(rep *reply) {
	c.Status, c.BytesIn, c.BytesOut = rep.status, int64(len(c.body)), int64(len(rep.body))
}

func (s *Server) beforeReply(c *call, in *Injection, rep *reply) *reply {
	act := in.at(afterEffect)
	if act == 0 {
		return rep
	}
	in.strike()
	switch {
	case act == actStatus:
		return s.injectStatus(c, in)
	case act == actHook:
		in.fault.hook(*c.Request)
	case act == actDrop, !in.hold(c.http.Context().Done()):
		return nil
	}
	return rep
}

// send writes the reply and reports whether it should end cleanly.
func (c *call) send(w http.ResponseWriter, in *Injection, rep *reply) bool {
	body := rep.body
	maps.Copy(w.Header(), rep.header)
	if len(body) > 0 && !rep.unsized {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	act := in.at(midReply)
	if act == actFlip {
		in.strike()
		if c.Kind == KindRead && rep.status < http.StatusMultipleChoices {
			flip(body)
		}
	}
	// Write errors mean that the client has gone, which is its own affair.
	flush := func(p []byte) {
		w.WriteHeader(rep.status)
		_, _ = w.Write(p)
		_ = http.NewResponseController(w).Flush()
	}
	if act != actDrop && act != actHold {
		flush(body)
		return true
	}
	half := len(body) / 2
	if len(body) > 0 { // otherwise the headers would be the whole reply
		flush(body[:half])
	}
	in.strike()
	if act == actDrop || !in.hold(c.http.Context().Done()) {
		return false
	}
	if len(body) == 0 {
		w.WriteHeader(rep.status)
	}
	_, _ = w.Write(body[half:])
	return true
}
