package train

import (
	"strconv"

	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/settings"
)

// Rho is the share of fresh noise in equation 8: a number from 0 to 1, or [UniformRho].
type Rho float64

// UniformRho draws ρ for each row. Its name in a recipe is "uniform".
const UniformRho Rho = -1

func (r Rho) draw(key random.Key) float64 {
	if r == UniformRho {
		return key.Uniform(0)[0]
	}
	return float64(r)
}

func (r Rho) check() error {
	if r == UniformRho {
		return nil
	}
	return settings.InRange("rho", float64(r), 0, 1)
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rho) MarshalText() ([]byte, error) {
	if r == UniformRho {
		return []byte("uniform"), nil
	}
	return strconv.AppendFloat(nil, float64(r), 'g', -1, 64), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rho) UnmarshalText(text []byte) error {
	if string(text) == "uniform" {
		*r = UniformRho
		return nil
	}
	x, err := strconv.ParseFloat(string(text), 64)
	if err != nil || x < 0 {
		return settings.Errorf("rho is %q; it must be from 0 to 1, or uniform", text)
	}
	*r = Rho(x)
	return nil
}
