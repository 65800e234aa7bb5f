package yamlfile

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover-runtime/drover/internal/suggest"
)

// Decoder fills structs from nodes by their JSON names, so that a new field is a
// new key. It leaves alone what a mapping does not mention, which is how one
// mapping is laid over another.
type Decoder struct {
	File string
	Dialect
	Problems Problems
}

// Dialect is what is particular to one kind of file.
type Dialect struct {
	// Managed are the fields of each type that a file cannot set.
	Managed map[reflect.Type][]string
	// Homes tell where a key belongs that is found elsewhere.
	Homes []Home
	// Never are the keys whose zero is kept as -1, since a zero field means the default.
	Never []string
	// ZeroAdvice is what to write in place of a key's zero.
	ZeroAdvice map[string]string
}

// Home is a place in a file, and a pointer to the struct that has its keys.
type Home struct {
	Where string
	Value any
}

// Failf records a problem at a node.
func (d *Decoder) Failf(n *Node, key, format string, args ...any) {
	d.Problems.Add(&Problem{File: d.File, Line: n.Line, Key: key, Err: fmt.Errorf(format, args...)})
}

// Check records err, if it is not nil, at the value that the keys lead to from root.
func (d *Decoder) Check(root *Node, keys []string, err error) {
	if err == nil {
		return
	}
	at := &Node{}
	for _, key := range keys {
		if root = root.Member(key); root != nil {
			at = root
		}
	}
	d.Failf(at, strings.Join(keys, "."), "%w", err)
}

// Is reports whether a node has the wanted kind. An empty one passes for any.
func (d *Decoder) Is(n *Node, key string, wanted Kind) bool {
	if n.Kind == wanted || n.Kind == Null {
		return true
	}
	advice := ""
	if wanted == Sequence && n.Kind == Scalar {
		advice = "; put it in [brackets]"
	} else if wanted == Scalar {
		advice = `; quote text that holds ": " or starts with a bracket`
	}
	d.Failf(n, key, "expected %s, found %s%s", wanted, n.Kind, advice)
	return false
}

// Decode fills in what the target points to. The key is for messages.
func (d *Decoder) Decode(n *Node, key string, target any) {
	switch target := target.(type) {
	case **Node:
		*target = n
	case *string:
		if d.Is(n, key, Scalar) {
			*target = n.Text
		}
	case *bool:
		if text := strings.ToLower(n.Text); text == "true" || text == "false" {
			*target = text == "true"
		} else {
			d.Failf(n, key, "expected true or false, found %s", n)
		}
	case *int:
		d.decodeCount(n, key, target)
	case *float64:
		d.decodeAmount(n, key, target)
	case *int64:
		var count int
		d.decodeCount(n, key, &count)
		*target = int64(count)
	case *time.Duration:
		var err error
		if *target, err = time.ParseDuration(n.Text); err != nil || *target <= 0 {
			d.Failf(n, key, "expected a positive time with a unit, such as 90s, 30m or 2h, found %s", n)
		}
	case *[]string:
		if d.Is(n, key, Sequence) {
			*target = nil
			for _, item := range n.Children {
				if item.Kind == Null {
					d.Failf(item, key, "the list has an empty entry")
				} else if d.Is(item, key, Scalar) {
					*target = append(*target, item.Text)
				}
			}
		}
	default:
		d.decodeValue(n, key, reflect.ValueOf(target).Elem())
	}
}

func (d *Decoder) decodeValue(n *Node, key string, value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		d.Decode(n, key, value.Addr().Convert(reflect.TypeFor[*string]()).Interface())
	case reflect.Slice:
		if d.Is(n, key, Sequence) {
			value.Set(reflect.MakeSlice(value.Type(), len(n.Children), len(n.Children)))
			for i, item := range n.Children {
				d.decodeValue(item, key, value.Index(i))
			}
		}
	case reflect.Map:
		if d.Is(n, key, Mapping) {
			value.Set(reflect.MakeMap(value.Type()))
			for _, member := range n.Children {
				item := reflect.New(value.Type().Elem())
				d.Decode(member, key+"."+member.Key, item.Interface())
				value.SetMapIndex(reflect.ValueOf(member.Key), item.Elem())
			}
		}
	case reflect.Pointer:
		// It is off if it is empty or false, and otherwise on.
		if n.Kind == Null || strings.EqualFold(n.Text, "false") {
			value.SetZero()
			return
		}
		own := reflect.New(value.Type().Elem())
		if !value.IsNil() {
			own.Elem().Set(value.Elem()) // the defaults' is shared
		}
		if value.Set(own); !strings.EqualFold(n.Text, "true") {
			d.decodeValue(n, key, own.Elem())
		}
	default:
		d.DecodeFields(n, key, d.FieldsOf(value))
	}
}

// decodeCount keeps a written zero from silently meaning the default.
func (d *Decoder) decodeCount(n *Node, key string, target *int) {
	count, err := strconv.Atoi(n.Text)
	switch {
	case err == nil && count <= 0 && slices.Contains(d.Never, key):
		*target = -1
	case err == nil && count == 0 && d.ZeroAdvice[key] != "":
		d.Failf(n, key, "%s", d.ZeroAdvice[key])
	case err != nil || count <= 0:
		d.Failf(n, key, "expected a positive whole number, found %s", n)
	default:
		*target = count
	}
}

// Fields has a pointer to each field of a struct, by its key.
type Fields map[string]any

// FieldsOf returns the keys of an addressable struct.
func (d Dialect) FieldsOf(value reflect.Value) Fields {
	found := Fields{}
	for field, member := range value.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case options == "embed":
			maps.Copy(found, d.FieldsOf(member))
		case name != "" && name != "-" && !slices.Contains(d.Managed[value.Type()], name):
			found[name] = member.Addr().Interface()
		}
	}
	return found
}

// DecodeFields decodes a mapping that may have only the known keys.
func (d *Decoder) DecodeFields(n *Node, key string, known Fields) {
	if !d.Is(n, key, Mapping) {
		return
	}
	lines := map[string]int{}
	for _, member := range n.Children {
		name := strings.ToLower(member.Key)
		switch {
		case d.Problems.Full():
			return
		case known[name] == nil:
			d.Failf(member, key, "unknown key %.100q%s", member.Key, d.advise(name, slices.Sorted(maps.Keys(known))))
		case lines[name] != 0:
			d.Failf(member, key, "duplicate key %q; it is also on line %d", member.Key, lines[name])
		default:
			lines[name] = member.Line
			d.Decode(member, strings.TrimPrefix(key+"."+name, "."), known[name])
		}
	}
}

// advise says where a key belongs, or else what it may have been meant to be.
func (d Dialect) advise(name string, known []string) string {
	for _, home := range d.Homes {
		if d.FieldsOf(reflect.ValueOf(home.Value).Elem())[name] != nil {
			return "; it belongs " + home.Where
		}
	}
	if hint := suggest.Hint(name, known); hint != "" {
		return hint
	}
	return "; the keys here are " + strings.Join(known, ", ")
}

// String describes the node for a message.
func (n *Node) String() string {
	if n.Kind == Scalar {
		return fmt.Sprintf("%.40q", n.Text)
	}
	return string(n.Kind)
}

func (d *Decoder) decodeAmount(n *Node, key string, target *float64) {
	var err error
	if *target, err = strconv.ParseFloat(n.Text, 64); err != nil || *target < 0 || math.IsNaN(*target) || math.IsInf(*target, 0) {
		d.Failf(n, key, "expected an amount such as 2.50, found %s", n)
	}
}
