package main

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// resource is an object as the JSON API shows it.
type resource struct {
	Kind           string            `json:"kind,omitempty"`
	Bucket         string            `json:"bucket,omitempty"`
	Name           string            `json:"name,omitempty"`
	Size           string            `json:"size,omitempty"`
	Generation     string            `json:"generation,omitempty"`
	Metageneration string            `json:"metageneration,omitempty"`
	ContentType    string            `json:"contentType,omitempty"`
	StorageClass   string            `json:"storageClass,omitempty"`
	CRC32C         string            `json:"crc32c,omitempty"`
	MD5Hash        string            `json:"md5Hash,omitempty"`
	Etag           string            `json:"etag,omitempty"`
	TimeCreated    string            `json:"timeCreated,omitempty"`
	Updated        string            `json:"updated,omitempty"`
	MediaLink      string            `json:"mediaLink,omitempty"`
	ComponentCount int               `json:"componentCount,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
}

func (o *object) crcText() string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, o.crc))
}
func (o *object) md5Text() string   { return base64.StdEncoding.EncodeToString(o.md5) }
func (o *object) mediaType() string { return cmp.Or(o.contentType, "application/octet-stream") }
func (o *object) updated() time.Time {
	return time.UnixMicro(o.generation).UTC()
}

// describe returns the resource of o, with only the given fields if any are.
func describe(r *http.Request, o *object, fields ...string) resource {
	pick := func(field, value string) string {
		if len(fields) > 0 && !slices.Contains(fields, field) {
			return ""
		}
		return value
	}
	generation := strconv.FormatInt(o.generation, 10)
	updated := o.updated().Format("2006-01-02T15:04:05.000Z")
	link := baseURL(r) + "/download/storage/v1/b/" + o.bucket + "/o/" + url.PathEscape(o.name)
	return resource{
		Kind:           pick("kind", "storage#object"),
		Bucket:         pick("bucket", o.bucket),
		Name:           pick("name", o.name),
		Size:           pick("size", strconv.FormatInt(o.size, 10)),
		Generation:     pick("generation", generation),
		Metageneration: pick("metageneration", "1"),
		ContentType:    pick("contentType", o.mediaType()),
		StorageClass:   pick("storageClass", "STANDARD"),
		CRC32C:         pick("crc32c", o.crcText()),
		MD5Hash:        pick("md5Hash", o.md5Text()),
		Etag:           pick("etag", generation),
		TimeCreated:    pick("timeCreated", updated),
		Updated:        pick("updated", updated),
		MediaLink:      pick("mediaLink", link+"?generation="+generation+"&alt=media"),
		ComponentCount: o.components,
		Metadata:       o.metadata,
	}
}

// itemFields returns the words of a listing's fields parameter, such as
// "items(name,size),prefixes", or nil if it does not narrow the items.
func itemFields(fields string) []string {
	if !strings.Contains(fields, "items(") && !strings.Contains(fields, "items/") {
		return nil
	}
	return strings.FieldsFunc(fields, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

func baseURL(r *http.Request) string {
	if slices.Contains(googleHosts(), r.Host) { // came through the proxy
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
