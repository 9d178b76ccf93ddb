package record

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tffs/tffs/internal/crc"

	"github.com/tffs/tffs/internal/txname"
)

const (
	tokenMagic   = txname.TokenMagic
	maxTokenSize = 16 << 10
)

// A Token lets another process find a shared transaction.
type Token struct {
	Root string
	ID   ID
	// Open is the version that the Open object was created with.
	Open string
}

// String returns "tffsFORMAT.ID.ROOT.OPEN.CRC32C" with ROOT and OPEN in base64url,
// which no shell, URL or YAML file treats specially.
func (t Token) String() string {
	b64 := base64.RawURLEncoding.EncodeToString
	text := fmt.Sprintf("%s%d.%s.%s.%s", tokenMagic, Format, t.ID, b64([]byte(t.Root)), b64([]byte(t.Open)))
	return fmt.Sprintf("%s.%08x", text, crc.Checksum([]byte(text)))
}

// ParseToken ignores space around the text. A later format is
// [errors.ErrUnsupported], and every other failure [fs.ErrInvalid].
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(text)
	rest, ours := strings.CutPrefix(text, tokenMagic)
	if !ours || len(text) > maxTokenSize {
		return Token{}, fmt.Errorf("%w: %.40q is not a transaction token; one starts with %s%d. and comes from Share or tffs tx begin", fs.ErrInvalid, text, tokenMagic, Format)
	}
	parts := strings.Split(rest, ".")
	if err := refuseNewer(parts[0]); err != nil {
		return Token{}, fmt.Errorf("token: %w", err)
	}
	if len(parts) == 5 {
		root, rootErr := base64.RawURLEncoding.DecodeString(parts[2])
		open, openErr := base64.RawURLEncoding.DecodeString(parts[3])
		t := Token{Root: string(root), ID: ID(parts[1]), Open: string(open)}
		if errors.Join(rootErr, openErr) == nil && t.ID.Valid() && t.Root != "" && t.Open != "" && t.String() == text {
			return t, nil
		}
	}
	return Token{}, fmt.Errorf("%w: the token is cut short or altered; copy it again whole, or look it up with tffs tx status ROOT", fs.ErrInvalid)
}
