package gcstest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const maxPageSize = 1000

type page struct {
	Kind          string     `json:"kind,omitzero"`
	NextPageToken string     `json:"nextPageToken,omitzero"`
	Prefixes      []string   `json:"prefixes,omitzero"`
	Items         []resource `json:"items,omitzero"`
}

// A cursor is what a page token holds.
type cursor struct {
	Page int
	From string
}

func encodeToken[T any](state T) string {
	text, err := json.Marshal(state)
	must(err)
	return base64.RawURLEncoding.EncodeToString(text)
}

// decodeToken returns the zero T for an empty token.
func decodeToken[T any](token string) (state T, err error) {
	if token == "" {
		return state, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &state) != nil {
		return state, fmt.Errorf("invalid token %q", token)
	}
	return state, nil
}

func (s *Server) list(c *call) (*reply, error) {
	if err := s.need(PermList); err != nil {
		return nil, err
	}
	b, err := s.bucket(c.Bucket)
	if err != nil {
		return nil, err
	}
	if c.Query.Get("matchGlob") != "" {
		return nil, errors.New("the stand-in does not serve matchGlob")
	}
	at, err := decodeToken[cursor](c.Query.Get("pageToken"))
	if err != nil {
		return nil, err
	}
	p, next := b.fillPage(c.Query, at.From, s.pageSize(c.Query, at.Page))
	if next != "" {
		p.NextPageToken = encodeToken(cursor{at.Page + 1, next})
	}
	sel := parseSelection(c.Query.Get("fields"))
	mask := masker[resource](sel["items"])
	for i := range p.Items {
		mask(&p.Items[i])
	}
	masker[page](sel)(&p)
	return jsonReply(http.StatusOK, p), nil
}

func (s *Server) pageSize(q url.Values, number int) int {
	size := min(cmp.Or(s.opts.PageSize, maxPageSize), maxPageSize)
	if asked, err := strconv.Atoi(q.Get("maxResults")); err == nil && asked > 0 {
		size = min(size, asked)
	}
	if s.opts.RaggedPages {
		return [...]int{0, (size + 1) / 2, size}[number%3]
	}
	return size
}

// fillPage lists up to size entries from a name on, and returns the name that
// the next page starts with, if there is one.
func (b *bucket) fillPage(q url.Values, from string, size int) (p page, next string) {
	p.Kind = "storage#objects"
	prefix, delimiter, end := q.Get("prefix"), q.Get("delimiter"), q.Get("endOffset")
	i, _ := slices.BinarySearch(b.names, max(from, prefix, q.Get("startOffset")))
	for i < len(b.names) {
		name := b.names[i]
		if !strings.HasPrefix(name, prefix) || end != "" && name >= end {
			break
		}
		if len(p.Items)+len(p.Prefixes) >= size {
			return p, name
		}
		head, _, folded := strings.Cut(name[len(prefix):], delimiter)
		if !folded || delimiter == "" {
			p.Items = append(p.Items, b.objects[name].resource)
			i++
			continue
		}
		folder := prefix + head + delimiter
		p.Prefixes = append(p.Prefixes, folder)
		if name == folder && q.Get("includeTrailingDelimiter") == "true" {
			p.Items = append(p.Items, b.objects[name].resource)
		}
		i, _ = slices.BinarySearch(b.names, folder+"\xff") // no UTF-8 text holds this byte
	}
	return p, ""
}
