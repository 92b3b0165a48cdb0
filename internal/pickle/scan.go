package pickle

import (
	"encoding/binary"
	"fmt"
)

// The opcodes that the scan treats specially or writes itself.
const (
	opStop         = '.'
	opPop          = '0'
	opPersistentID = 'Q'
	opGlobal       = 'c'
	opEmptyDict    = '}'
	opProto        = 0x80
	opNewObject    = 0x81
	opTuple2       = 0x86
	opLong         = 0x8a
	opNewObjectEx  = 0x92
	opStackGlobal  = 0x93
	opMemoize      = 0x94
	opFrame        = 0x95
	opNextBuffer   = 0x97
)

// A role says what an opcode's operand is.
type role uint8

const (
	unsupported role = iota
	plain
	textLength
	bytesLength
	memoPut
	memoGet
)

// opcodes gives the role and width of each operand. It has what Python writes
// for data from protocol 2 on.
var opcodes = func() (table [256]operand) {
	for codes, o := range map[string]operand{
		"(.01NQRabcesut)]}\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x94": {plain, 0},

		"K\x80\x8a": {plain, 1}, "M": {plain, 2}, "J": {plain, 4}, "G\x95": {plain, 8},
		"U\x8c": {textLength, 1}, "TX": {textLength, 4}, "\x8d": {textLength, 8},
		"C": {bytesLength, 1}, "B": {bytesLength, 4}, "\x8e\x96": {bytesLength, 8},
		"q": {memoPut, 1}, "r": {memoPut, 4},
		"h": {memoGet, 1}, "j": {memoGet, 4},
	} {
		for _, code := range []byte(codes) {
			table[code] = o
		}
	}
	return table
}()

type operand struct {
	role  role
	width int
}

func isOpcode(code byte) bool { return opcodes[code].role != unsupported }

// A program is a pickle made safe for the unpickler, which would allocate any
// length that a file declares, resolve some globals by itself, search dicts
// linearly and print whole objects in its errors. So strings, bytes, dicts and
// globals are made here, and reach it as pointers through the opcode for
// out-of-band buffers.
type program struct {
	code    []byte
	buffers []any
	memo    map[uint64]bool
}

func (p *program) push(item any) {
	p.code, p.buffers = append(p.code, opNextBuffer), append(p.buffers, item)
}

// scan reads one pickle, up to its stop.
func (d *decoder) scan(in *stream) (*program, error) {
	p := &program{memo: map[uint64]bool{}}
	for {
		if err := d.budget.spend(1, 0); err != nil {
			return nil, err
		}
		code, err := in.number(1)
		if err == nil {
			err = d.translate(p, in, byte(code))
		}
		if err != nil || code == opStop {
			return p, err
		}
	}
}

func (d *decoder) translate(p *program, in *stream, code byte) error {
	o := opcodes[code]
	n, err := in.number(o.width)
	if err != nil {
		return err
	}
	switch o.role {
	case unsupported:
		return fmt.Errorf("its pickle is damaged: 0x%02x is not a supported opcode", code)
	case textLength:
		return d.scanText(p, in, n)
	case bytesLength:
		data, err := in.skip(n)
		p.push(data)
		return err
	case memoPut:
		p.memo[n] = true
	case memoGet:
		if !p.memo[n] {
			return fmt.Errorf("its pickle is damaged: memo entry %d is used before it is set", n)
		}
	}
	switch code {
	case opFrame: // only a hint for buffering
		if n > in.left() {
			return errTruncated
		}
	case opEmptyDict:
		p.push(&object{isDict: true})
	case opGlobal:
		return d.scanGlobal(p, in)
	case opStackGlobal: // see decoder.persistent
		p.code = append(p.code, opTuple2, opPersistentID)
	case opNewObjectEx: // keyword arguments are of no use to an inert object
		p.code = append(p.code, opPop, opNewObject)
	case opLong:
		return d.scanLong(p, in, int(n))
	case opMemoize:
		p.memo[uint64(len(p.memo))] = true
		fallthrough
	default:
		end := len(p.code) + 1 + o.width
		p.code = binary.LittleEndian.AppendUint64(append(p.code, code), n)[:end]
	}
	return nil
}

// A long is an integer of more than 64 bits, as its little-endian bytes.
type long struct{ digits string }

func (d *decoder) scanLong(p *program, in *stream, length int) error {
	digits := make([]byte, max(length, 1)) // the unpickler cannot take zero digits
	if err := in.fill(digits[:length]); err != nil {
		return err
	}
	if length > 8 {
		p.push(&long{string(digits)})
	} else {
		p.code = append(append(p.code, opLong, byte(len(digits))), digits...)
	}
	return d.budget.spend(0, length)
}

func (d *decoder) scanText(p *program, in *stream, length uint64) error {
	if length > in.left() {
		return errTruncated
	}
	if err := d.budget.spend(0, int(length)); err != nil {
		return err
	}
	raw := make([]byte, length)
	err := in.fill(raw)
	p.push(new(string(raw)))
	return err
}

func (d *decoder) scanGlobal(p *program, in *stream) error {
	module, err := in.line()
	if err != nil {
		return err
	}
	name, err := in.line()
	if err != nil {
		return err
	}
	p.push(&global{d, module, name})
	return d.budget.spend(0, len(module)+len(name))
}
