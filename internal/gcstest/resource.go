package gcstest

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A resource is an object as the JSON API shows it.
type resource struct {
	Kind               string            `json:"kind,omitzero"`
	Bucket             string            `json:"bucket,omitzero"`
	Name               string            `json:"name,omitzero"`
	Generation         int64             `json:"generation,omitzero,string"`
	Metageneration     int64             `json:"metageneration,omitzero,string"`
	Size               string            `json:"size,omitzero"`
	CRC32C             string            `json:"crc32c,omitzero"`
	MD5Hash            string            `json:"md5Hash,omitzero"`
	ComponentCount     int64             `json:"componentCount,omitzero"`
	StorageClass       string            `json:"storageClass,omitzero"`
	TimeCreated        time.Time         `json:"timeCreated,omitzero"`
	Updated            time.Time         `json:"updated,omitzero"`
	CustomTime         string            `json:"customTime,omitzero"`
	ContentType        string            `json:"contentType,omitzero"`
	ContentEncoding    string            `json:"contentEncoding,omitzero"`
	ContentDisposition string            `json:"contentDisposition,omitzero"`
	ContentLanguage    string            `json:"contentLanguage,omitzero"`
	CacheControl       string            `json:"cacheControl,omitzero"`
	Metadata           map[string]string `json:"metadata,omitempty"`
}

// describes reports whether r sets any attribute that a caller may choose.
func (r *resource) describes() bool {
	return len(r.Metadata) > 0 ||
		r.CustomTime+r.ContentType+r.ContentEncoding+r.ContentDisposition+r.ContentLanguage+r.CacheControl != ""
}

// A selection is a parsed "fields" parameter: each chosen name, with the
// selection inside it. Nil chooses everything.
type selection map[string]selection

func parseSelection(fields string) selection {
	if fields == "" || fields == "*" {
		return nil
	}
	inner := map[string][]string{}
	depth, start := 0, 0
	for i, r := range fields + "," {
		switch {
		case r == '(':
			depth++
		case r == ')':
			depth--
		case r == ',' && depth == 0:
			name, rest := strings.TrimSpace(fields[start:i]), "*"
			if cut := strings.IndexAny(name, "(/"); cut >= 0 {
				if rest = name[cut+1:]; name[cut] == '(' {
					rest = strings.TrimSuffix(rest, ")")
				}
				name = name[:cut]
			}
			inner[name], start = append(inner[name], rest), i+1
		}
	}
	sel := selection{}
	for name, parts := range inner {
		if sel[name] = nil; !slices.Contains(parts, "*") {
			sel[name] = parseSelection(strings.Join(parts, ","))
		}
	}
	return sel
}

// masker returns a function that zeroes the fields of a T that sel leaves out.
func masker[T any](sel selection) func(*T) {
	var hidden []int
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if _, chosen := sel[name]; sel != nil && !chosen {
			hidden = append(hidden, field.Index[0])
		}
	}
	return func(v *T) {
		for _, i := range hidden {
			reflect.ValueOf(v).Elem().Field(i).SetZero()
		}
	}
}

func (c *call) objectReply(o *object) *reply {
	r := o.resource
	masker[resource](parseSelection(c.Query.Get("fields")))(&r)
	return jsonReply(http.StatusOK, r)
}
