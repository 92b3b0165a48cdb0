package data

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/remeanflow/remeanflow/model"
)

const (
	edm2Labels = "dataset.json"
	maxClasses = 1 << 20
)

func isTable(name string) bool {
	base := strings.ToLower(path.Base(name))
	return base == edm2Labels || base == cifarNames || path.Ext(base) == ".csv" || path.Ext(base) == ".tsv" || base == "labels.txt"
}

// A labelling gives each picture of a source its class, or leaves it out.
type labelling struct {
	classes []string
	labels  []int32 // noLabel for those left out
	reason  string  // that they are
}

// label finds the classes of a source's pictures, given their names and own labels.
func (s *source) label(names []string, own []int32) (l labelling, err error) {
	if slices.Max(own) != noLabel {
		l = labelling{s.classes, own, "it is not one of the labelled records"}
		for name, text := range s.tables {
			if path.Base(name) == cifarNames {
				l.classes = strings.Fields(string(text))
			}
		}
		if count := int(slices.Max(own)) + 1; len(l.classes) < count {
			l.classes = model.Numbered(count)
		}
		return l, nil
	}
	var used []string
	var unfit error // why a table was of no use
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		if path.Base(name) == edm2Labels {
			l.classes, l.labels, err = labelByJSON(name, s.tables[name], names)
			return l, err
		}
		classes, err := classesByTable(name, s.tables[name], names)
		if err != nil {
			unfit = cmp.Or(unfit, err)
		} else {
			l, used = number(classes, true), append(used, name)
			l.reason = name + " has no label for it"
		}
	}
	switch {
	case len(used) > 1:
		return l, fmt.Errorf("both %q and %q label its pictures; keep one", used[0], used[1])
	case len(used) == 1:
		return l, nil
	}
	if l = labelByFolder(names); unfit != nil && l.classes == nil {
		return l, unfit
	}
	return l, nil
}

// number sorts class names, of which "" is none. If numbers count and all are such, each
// is its own class.
func number(names []string, numbersCount bool) (l labelling) {
	places := map[string]int32{}
	for _, name := range names {
		if name != "" {
			places[name] = 0
		}
	}
	l.classes = slices.Sorted(maps.Keys(places))
	numbers, count := map[string]int32{}, 0
	for i, name := range l.classes {
		places[name] = int32(i)
		if n, err := strconv.ParseFloat(name, 64); err == nil && n == float64(uint16(n)) {
			numbers[name], count = int32(n), max(count, int(n)+1)
		}
	}
	if numbersCount && len(numbers) == len(places) && count <= max(1000, 2*len(places)) {
		places, l.classes = numbers, model.Numbered(count)
	}
	places[""] = noLabel
	for _, name := range names {
		l.labels = append(l.labels, places[name])
	}
	return l
}

// EDM2's tool spreads pictures over numbered folders, which are not classes.
var edm2Name = regexp.MustCompile(`(^|/)\d{5}/img\d{8}\.png$`)

var splitName = regexp.MustCompile(`^(train|val|valid|validation|test)$`)

// labelByFolder takes the folders at the first level where there are several. Of a set
// that is split into train, val and test, it takes the first.
func labelByFolder(names []string) labelling {
	prefix, scope := "", "" // the folders gone through, and those that a picture must be in
	for deeper := !edm2Name.MatchString(names[0]); deeper; {
		folders, counts, loose := make([]string, len(names)), map[string]int{}, 0
		for i, name := range names {
			rest, under := strings.CutPrefix(name, prefix)
			if folder, _, inside := strings.Cut(rest, "/"); under && inside {
				folders[i] = norm.NFC.String(folder) // macOS spells accents apart
				counts[folder]++
			} else if under {
				loose++
			}
		}
		found := slices.Collect(maps.Keys(counts))
		switch {
		case counts["train"] > 0 && !slices.ContainsFunc(found, func(name string) bool { return !splitName.MatchString(name) }):
			prefix += "train/"
			scope = prefix
		case len(found) > 1:
			l := number(folders, false)
			l.reason = "it is in no class's folder under ./" + prefix
			return l
		case len(found) == 1 && counts[found[0]] > loose:
			prefix += found[0] + "/"
		default:
			deeper = false
		}
	}
	l := labelling{labels: make([]int32, len(names)), reason: "it is not under " + scope}
	for i, name := range names {
		if !strings.HasPrefix(name, scope) {
			l.labels[i] = noLabel
		}
	}
	return l
}

// labelByJSON reads {"labels": [[name, class], …]}. With null labels there are no classes.
func labelByJSON(table string, text []byte, names []string) (classes []string, labels []int32, err error) {
	var listed struct{ Labels [][2]json.RawMessage }
	if err := json.Unmarshal(text, &listed); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", table, err)
	}
	if labels = make([]int32, len(names)); listed.Labels == nil {
		return nil, labels, nil
	}
	known, count := map[string]int32{}, int32(0)
	for _, entry := range listed.Labels {
		var name string
		var class int32
		if json.Unmarshal(entry[0], &name) != nil || json.Unmarshal(entry[1], &class) != nil || class < 0 || class >= maxClasses {
			return nil, nil, fmt.Errorf("%s: [%.80s, %.80s] is not a name and a class number", table, entry[0], entry[1])
		}
		known[path.Join(path.Dir(table), strings.ReplaceAll(name, `\`, "/"))], count = class, max(count, class+1)
	}
	for i, name := range names {
		var ok bool
		if labels[i], ok = known[name]; !ok {
			return nil, nil, fmt.Errorf("%s has no label for %q", table, name)
		}
	}
	return model.Numbered(int(count)), labels, nil
}
