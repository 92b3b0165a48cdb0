package pickle

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/nlpodyssey/safetensors"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// chunk is the number of elements that are converted at a time.
const chunk = 1 << 16

// storageTypes has types that cannot be decoded too, since a legacy file can be
// followed only by knowing the size of every storage.
var storageTypes = map[string]tensorfile.DType{
	"FloatStorage":    tensorfile.F32,
	"HalfStorage":     tensorfile.F16,
	"BFloat16Storage": tensorfile.BF16,
	"DoubleStorage":   tensorfile.F64,
	"LongStorage":     tensorfile.I64,
	"IntStorage":      tensorfile.I32,
	"ByteStorage":     tensorfile.U8,
	"ShortStorage":    safetensors.I16,
	"CharStorage":     safetensors.I8,
	"BoolStorage":     safetensors.BOOL,
}

// A storage is a run of elements that tensors may share.
type storage struct {
	dtype    tensorfile.DType
	count    int
	data     *io.SectionReader // set by the container once the pickle is read
	checksum uint32            // zero if the container has none
}

func (s *storage) size() uint64 { return uint64(s.count) * s.dtype.Size() }

// storage resolves the id ("storage", type, key, device, count[, view]).
func (d *decoder) storage(id Value) (any, error) {
	key, okKey := id.at(2).name()
	count, okCount := id.at(4).Int()
	dtype, known := storageTypes[id.at(1).Class()]
	switch {
	case d.storages == nil:
		return nil, errors.New("it refers to tensors outside itself; use the whole PyTorch file")
	case !okKey || !okCount || count < 0 || count > 1<<48:
		return nil, errors.New("its pickle is damaged: a storage has no valid key and size")
	case id.at(5).Exists():
		return nil, errors.New("it has storage views, as before PyTorch 0.4; save it again with a newer one")
	case !known:
		return &object{}, nil
	}
	s := d.storages[key]
	if s == nil {
		s = &storage{dtype: dtype, count: count}
		d.storages[key] = s
	}
	if s.dtype != dtype || s.count != count {
		return nil, fmt.Errorf("storage %.40q is declared twice, with different types or sizes", key)
	}
	return s, nil
}

// floats reads count elements from first on.
func (s *storage) floats(first, count int) ([]float32, error) {
	width, verify := int(s.dtype.Size()), s.checksum != 0 && count == s.count
	out, buffer, sum := make([]float32, count), make([]byte, min(count, chunk)*width), uint32(0)
	for done := 0; done < count; done += chunk {
		part := out[done:min(done+chunk, count)]
		raw := buffer[:len(part)*width]
		if n, err := s.data.ReadAt(raw, int64((first+done)*width)); n < len(raw) {
			return nil, truncated(err)
		}
		if err := tensorfile.Decode(part, raw, s.dtype); err != nil {
			return nil, err
		}
		if verify {
			sum = crc32.Update(sum, crc32.IEEETable, raw)
		}
	}
	if verify && sum != s.checksum {
		return nil, errors.New("the file is damaged: a tensor does not match its checksum")
	}
	return out, nil
}
