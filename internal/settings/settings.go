// Package settings checks settings, and compares them with those that a folder
// was made with.
package settings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Error is a setting that can never work. The command line reports it as
// wrong usage.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

// Errorf makes an [Error].
func Errorf(format string, args ...any) error { return &Error{fmt.Sprintf(format, args...)} }

// InRange checks that low ≤ value ≤ high. A NaN fails.
func InRange[T int | float64](name string, value, low, high T) error {
	if value >= low && value <= high {
		return nil
	}
	return Errorf("%s is %v; it must be from %v to %v", name, value, low, high)
}

// OneOf checks that a value is among the choices.
func OneOf[T ~string](name string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = string(c)
	}
	return Errorf("%s is %q; it must be one of %s", name, value, strings.Join(names, ", "))
}

// Same returns an error that names each field in which the wanted settings
// differ from those that the work in a place was done with. Fields are known by
// their JSON names.
func Same[T any](place string, stored, wanted T) error {
	before, after := map[string]string{}, map[string]string{}
	if err := flatten(before, stored); err != nil {
		return err
	}
	if err := flatten(after, wanted); err != nil {
		return err
	}
	keys := maps.Clone(before)
	maps.Copy(keys, after)
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if before[key] != after[key] {
			differences = append(differences, fmt.Sprintf("%s was %s and is now %s", key, orUnset(before[key]), orUnset(after[key])))
		}
	}
	if differences == nil {
		return nil
	}
	return fmt.Errorf("%s was made with other settings (%s); restore them, or use another folder",
		place, strings.Join(differences, "; "))
}

func orUnset(value string) string {
	if value == "" {
		return "unset"
	}
	return value
}

func flatten[T any](into map[string]string, settings T) error {
	raw, err := json.Marshal(settings)
	if err == nil {
		walk(into, "", raw)
	}
	return err
}

func walk(into map[string]string, path string, raw json.RawMessage) {
	var fields map[string]json.RawMessage
	if !bytes.HasPrefix(raw, []byte("{")) || json.Unmarshal(raw, &fields) != nil {
		into[strings.TrimPrefix(path, ".")] = string(raw)
	}
	for name, field := range fields {
		walk(into, path+"."+name, field)
	}
}
