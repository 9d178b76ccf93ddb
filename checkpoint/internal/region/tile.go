package region

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"
)

// CheckTiling reports a part of whole that no box covers, or that several do.
// Whatever lies outside whole is ignored.
//
// Comparing boxes in pairs takes quadratic time, so each cross-section gets a
// fingerprint instead: the product over its axes of h(end) - h(start), for a
// random h, modulo a prime. Fingerprints add up as the cross-sections do, so a
// sweep along one axis finds where their sum differs from that of the whole. A
// correct tiling always passes; a faulty one passes with a probability of about
// rank / 2^61.
func CheckTiling(whole Box, boxes []Box) error {
	if whole.Count() == 0 {
		return nil
	}
	var inside []Box
	for _, b := range boxes {
		if b.Overlaps(whole) {
			inside = append(inside, b.Intersect(whole))
		}
	}
	fault, seed := slices.Clone(whole), maphash.MakeSeed()
	for axis := range whole {
		span, found := sweep(seed, axis, whole, inside)
		if !found {
			return nil
		}
		fault[axis] = span
		inside = slices.DeleteFunc(inside, func(b Box) bool { return b[axis].Start > span.Start || b[axis].End <= span.Start })
	}
	switch len(inside) {
	case 0:
		return fmt.Errorf("no stored slice covers %v", fault)
	case 1:
		return nil
	}
	return fmt.Errorf("the stored slices %v and %v overlap", inside[0], inside[1])
}

// sweep finds the first span of an axis over which the boxes' cross-sections, in
// the axes after it, do not add up to that of whole.
func sweep(seed maphash.Seed, axis int, whole Box, boxes []Box) (Span, bool) {
	type edge struct {
		at    int64
		delta uint64
	}
	edges := make([]edge, 0, 2*len(boxes)+2)
	add := func(s Span, weight uint64) {
		edges = append(edges, edge{s.Start, weight}, edge{s.End, prime - weight})
	}
	add(whole[axis], prime-fingerprint(seed, whole[axis+1:]))
	for _, b := range boxes {
		add(b[axis], fingerprint(seed, b[axis+1:]))
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })

	var start int64
	var excess, sum uint64
	for i, e := range edges {
		sum = (sum + e.delta) % prime
		if sum == excess || i+1 < len(edges) && edges[i+1].at == e.at {
			continue
		}
		if excess != 0 {
			return Span{start, e.at}, true
		}
		start, excess = e.at, sum
	}
	return Span{}, false
}

const prime = 1<<61 - 1

func fingerprint(seed maphash.Seed, b Box) uint64 {
	product := uint64(1)
	for axis, s := range b {
		h := func(at int64) uint64 { return maphash.Comparable(seed, [2]int64{int64(axis), at}) % prime }
		hi, lo := bits.Mul64(product, prime+h(s.End)-h(s.Start))
		product = bits.Rem64(hi, lo, prime)
	}
	return product
}
