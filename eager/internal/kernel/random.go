package kernel

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// Philox is a position in a stream of the Philox 4x32-10 generator. It is
// seeded as TensorFlow seeds it, so both draw the same numbers.
type Philox struct {
	Key, Stream uint64
	Counter     uint64 // counts blocks of 128 bits
}

// StatelessPhilox scrambles a seed, two integers, the way that TensorFlow's
// stateless random ops do.
func StatelessPhilox(seed *tensor.Tensor) (Philox, error) {
	wide, err := seed.Convert(tensor.Int64)
	if err != nil {
		return Philox{}, err
	}
	words := values[uint64](wide)
	scrambler := Philox{Key: 0x02461e29_3ec8f720, Counter: words[0], Stream: words[1]}
	mix := scrambler.next()
	return Philox{Key: uint64(mix[1])<<32 | uint64(mix[0]), Stream: uint64(mix[3])<<32 | uint64(mix[2])}, nil
}

func (p *Philox) next() [4]uint32 {
	block := [4]uint32{uint32(p.Counter), uint32(p.Counter >> 32), uint32(p.Stream), uint32(p.Stream >> 32)}
	key0, key1 := uint32(p.Key), uint32(p.Key>>32)
	for range 10 {
		hi0, lo0 := bits.Mul32(0xd2511f53, block[0])
		hi1, lo1 := bits.Mul32(0xcd9e8d57, block[2])
		block = [4]uint32{hi1 ^ block[1] ^ key0, lo1, hi0 ^ block[3] ^ key1, lo0}
		key0, key1 = key0+0x9e3779b9, key1+0xbb67ae85
	}
	p.Counter++
	return block
}

// Uniform fills a float tensor from [0, 1): random bits become the fraction of
// a number in [1, 2), from which 1 is taken.
func (p Philox) Uniform(out *tensor.Tensor) {
	if out.DType() == tensor.Float32 {
		for group := range slices.Chunk(values[float32](out), 4) {
			block := p.next()
			for i := range group {
				group[i] = math.Float32frombits(127<<23|block[i]&(1<<23-1)) - 1
			}
		}
		return
	}
	for group := range slices.Chunk(values[float64](out), 2) {
		block := p.next()
		for i := range group {
			fraction := (uint64(block[2*i])<<32 | uint64(block[2*i+1])) & (1<<52 - 1)
			group[i] = math.Float64frombits(1023<<52|fraction) - 1
		}
	}
}
