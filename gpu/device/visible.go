package device

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

func (i Info) nvidia() bool { return i.vendor == 0x10de }

// identify copies the cards' identities to the adapters. They can be told apart only by
// their order among those of one name, so where the counts differ they stay unknown.
func identify(infos, cards []Info) {
	named := func(list []Info, name string) (places []int) {
		for i, info := range list {
			if info.Name == name {
				places = append(places, i)
			}
		}
		return places
	}
	for i := range infos {
		if own, theirs := named(infos, infos[i].Name), named(cards, infos[i].Name); len(own) == len(theirs) {
			card := cards[theirs[slices.Index(own, i)]]
			infos[i].UUID, infos[i].Bus, infos[i].Memory, infos[i].TensorCores = card.UUID, card.Bus, card.Memory, card.TensorCores
		}
	}
}

// visible returns the places in infos of the adapters that may be used. Vulkan ignores
// CUDA_VISIBLE_DEVICES, by which a scheduler hands GPUs out, so this honours it: the GPUs
// that it lists come first, in its order, and NVIDIA's others are left out.
func (m machine) visible(infos []Info) (places []int, err error) {
	var nvidia, others []int
	for i, info := range infos {
		if info.nvidia() {
			nvidia = append(nvidia, i)
		} else {
			others = append(others, i)
		}
	}
	list, set := m.env(visibleVariable)
	if !set || nvidia == nil {
		places = slices.Concat(nvidia, others)
		slices.Sort(places)
		return places, nil
	}
	slices.SortStableFunc(nvidia, func(a, b int) int { return strings.Compare(infos[a].Bus, infos[b].Bus) })
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" || entry == "-1" || entry == "NoDevFiles" { // Slurm's word for none
			break
		}
		place, err := m.match(entry, infos, nvidia)
		if err != nil {
			return nil, fmt.Errorf("cannot tell which GPU is %q in %s: %w", entry, visibleVariable, err)
		}
		if !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	return append(places, others...), nil
}

// match finds an entry among NVIDIA's adapters, which are in the order of the bus.
func (m machine) match(entry string, infos []Info, nvidia []int) (place int, err error) {
	some := func(test func(Info) bool) bool {
		return slices.ContainsFunc(nvidia, func(i int) bool { return test(infos[i]) })
	}
	if prefix, ok := strings.CutPrefix(strings.ToLower(entry), "gpu-"); ok {
		matches := slices.DeleteFunc(slices.Clone(nvidia), func(i int) bool { return !strings.HasPrefix(infos[i].UUID, prefix) })
		if len(matches) != 1 {
			return 0, fmt.Errorf("%d of Vulkan's %d NVIDIA GPUs have such a UUID", len(matches), len(nvidia))
		}
		return matches[0], nil
	}
	index, err := strconv.Atoi(entry)
	order, _ := m.env("CUDA_DEVICE_ORDER")
	const byUUID = "; list UUIDs instead, from nvidia-smi -L"
	switch usable := m.usableNVIDIA(); {
	case strings.HasPrefix(entry, "MIG-"):
		return 0, errors.New("it is a MIG instance, and those offer no Vulkan")
	case err != nil || index < 0 || index >= len(nvidia):
		return 0, fmt.Errorf("Vulkan sees %d NVIDIA GPUs", len(nvidia)) //nolint:staticcheck // a name
	case usable > len(nvidia):
		return 0, fmt.Errorf("this job can use %d, and Vulkan sees only %d"+byUUID, usable, len(nvidia))
	case len(nvidia) > 1 && some(func(i Info) bool { return strings.Trim(i.Bus, "0:.") == "" }):
		return 0, errors.New("the driver does not tell the GPUs' places on the bus" + byUUID)
	case order != "PCI_BUS_ID" && some(func(i Info) bool { return i.Name != infos[nvidia[0]].Name }):
		return 0, errors.New("the GPUs differ, and CUDA numbers those by its own guess at their speed; set CUDA_DEVICE_ORDER=PCI_BUS_ID")
	}
	return nvidia[index], nil
}

// ForRank is the selector of the GPU for one of a job's processes on this machine: the
// only one that it can see, or else the one of its number. It is empty if there is none.
func ForRank(local int) (string, error) {
	infos, err := Adapters()
	if err != nil || len(infos) == 0 || infos[0].Kind == Software {
		return "", err
	}
	count := len(slices.DeleteFunc(slices.Clone(infos), func(i Info) bool { return i.Kind != infos[0].Kind }))
	if count > 1 && local >= count {
		return "", fmt.Errorf("this machine has %d GPUs, and more ranks than that", count)
	}
	return strconv.Itoa(local % count), nil
}
