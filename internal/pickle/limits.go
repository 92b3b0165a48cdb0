package pickle

import "fmt"

// The limits leave ample room for real files: a SiT-XL/2 training checkpoint
// has about 1,200 tensors, at some 40 steps each.
const (
	maxSteps     = 1 << 20  // opcodes in a file, and work that is worth as much
	pickleSteps  = 32       // the price of starting the unpickler
	maxText      = 64 << 20 // bytes of all strings together
	maxName      = 1 << 10  // bytes of a key or a global's name
	maxDirectory = 16 << 20 // bytes of a zip's list of entries
	maxAxes      = 16
	maxElements  = 1 << 28 // of one read, so 1 GiB as float32
	maxBroadcast = 1 << 16 // elements of a tensor that is larger than its storage
)

// A budget is what one file may still cost. The memo lets two bytes refer to
// anything, so whatever is not done in constant time is paid for from here.
type budget struct{ steps, text int }

func newBudget() *budget { return &budget{maxSteps, maxText} }

func (b *budget) spend(steps, text int) error {
	b.steps, b.text = b.steps-steps, b.text-text
	switch {
	case b.steps < 0:
		return fmt.Errorf("its pickle takes more than %d steps", maxSteps)
	case b.text < 0:
		return fmt.Errorf("its pickle holds more than %d MiB of text", maxText>>20)
	}
	return nil
}
