package crc

import (
	"math/rand/v2"
	"testing"
)

func TestChecksumOfTheStandardString(t *testing.T) {
	if got := Checksum([]byte("123456789")); got != 0xe3069283 {
		t.Errorf("got %08x", got)
	}
}

func TestCombineEqualsChecksumOfTheWhole(t *testing.T) {
	data := make([]byte, 3<<20)
	if _, err := rand.NewChaCha8([32]byte{}).Read(data); err != nil {
		t.Fatal(err)
	}
	for _, cut := range []int{0, 1, 7, 4096, 1<<20 + 3, len(data) - 1, len(data)} {
		got := Combine(Checksum(data[:cut]), Checksum(data[cut:]), int64(len(data)-cut))
		if want := Checksum(data); got != want {
			t.Errorf("cut at %d: got %08x, want %08x", cut, got, want)
		}
	}
}
