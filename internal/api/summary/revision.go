package summary

import (
	"crypto/sha256"
	"encoding/hex"
)

// ConfigRevision names the text of a config file. It is the start of what sha256sum prints.
func ConfigRevision(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}
