package fleet

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/suggest"
)

// decoder fills structs from nodes by their JSON names, so that a new field of
// agent.Spec is a new key. It leaves alone what a mapping does not mention,
// which is how a task is laid over the defaults.
type decoder struct {
	file     string
	problems problems
}

// managed are the fields that are Run's to set, or that only Go can give.
var managed = map[reflect.Type][]string{
	reflect.TypeFor[agent.Spec]():     {"name", "profile", "queue_limit", "editor_tools", "idempotency_key"},
	reflect.TypeFor[agent.Automode](): {"prompt"},
}

func (d *decoder) failf(n *node, key, format string, args ...any) {
	d.problems.add(&Problem{File: d.file, Line: n.line, Key: key, Err: fmt.Errorf(format, args...)})
}

// is reports whether a node has the wanted kind. An empty one passes for any.
func (d *decoder) is(n *node, key string, wanted kind) bool {
	if n.kind == wanted || n.kind == null {
		return true
	}
	advice := ""
	if wanted == sequence && n.kind == scalar {
		advice = "; put it in [brackets]"
	} else if wanted == scalar {
		advice = `; quote text that holds ": " or starts with a bracket`
	}
	d.failf(n, key, "expected %s, found %s%s", wanted, n.kind, advice)
	return false
}

func (d *decoder) decode(n *node, key string, target any) {
	switch target := target.(type) {
	case **node:
		*target = n
	case *string:
		if d.is(n, key, scalar) {
			*target = n.text
		}
	case *bool:
		if text := strings.ToLower(n.text); text == "true" || text == "false" {
			*target = text == "true"
		} else {
			d.failf(n, key, "expected true or false, found %s", n)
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
		if *target, err = time.ParseDuration(n.text); err != nil || *target <= 0 {
			d.failf(n, key, "expected a positive time with a unit, such as 90s, 30m or 2h, found %s", n)
		}
	case *[]string:
		if d.is(n, key, sequence) {
			*target = nil
			for _, item := range n.children {
				if item.kind == null {
					d.failf(item, key, "the list has an empty entry")
				} else if d.is(item, key, scalar) {
					*target = append(*target, item.text)
				}
			}
		}
	case *map[string]string:
		if d.is(n, key, mapping) {
			*target = map[string]string{}
			for _, member := range n.children {
				if d.is(member, key+"."+member.key, scalar) {
					(*target)[member.key] = member.text
				}
			}
		}
	default:
		d.decodeValue(n, key, reflect.ValueOf(target).Elem())
	}
}

func (d *decoder) decodeValue(n *node, key string, value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		d.decode(n, key, value.Addr().Convert(reflect.TypeFor[*string]()).Interface())
	case reflect.Slice:
		if d.is(n, key, sequence) {
			value.Set(reflect.MakeSlice(value.Type(), len(n.children), len(n.children)))
			for i, item := range n.children {
				d.decodeValue(item, key, value.Index(i))
			}
		}
	case reflect.Pointer:
		// It is off if it is empty or false, and otherwise on.
		if n.kind == null || strings.EqualFold(n.text, "false") {
			value.SetZero()
			return
		}
		own := reflect.New(value.Type().Elem())
		if !value.IsNil() {
			own.Elem().Set(value.Elem()) // the defaults' is shared
		}
		if value.Set(own); !strings.EqualFold(n.text, "true") {
			d.decodeValue(n, key, own.Elem())
		}
	default:
		d.decodeFields(n, key, fieldsOf(value))
	}
}

// decodeCount keeps a written zero from silently meaning the default.
func (d *decoder) decodeCount(n *node, key string, target *int) {
	count, err := strconv.Atoi(n.text)
	switch {
	case err == nil && count <= 0 && slices.Contains([]string{"recovery.max_restarts", "automode.checkpoint_interval", "retries"}, key):
		*target = -1
	case err == nil && count == 0 && key == "recovery.max_continues":
		d.failf(n, key, "to never continue a turn, set fail_interrupted: true")
	case err != nil || count <= 0:
		d.failf(n, key, "expected a positive whole number, found %s", n)
	default:
		*target = count
	}
}

// fields has a pointer to each field of a struct, by its key.
type fields map[string]any

func fieldsOf(value reflect.Value) fields {
	found := fields{}
	for field, member := range value.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case options == "embed":
			maps.Copy(found, fieldsOf(member))
		case name != "" && name != "-" && !slices.Contains(managed[value.Type()], name):
			found[name] = member.Addr().Interface()
		}
	}
	return found
}

func (d *decoder) decodeFields(n *node, key string, known fields) {
	if !d.is(n, key, mapping) {
		return
	}
	lines := map[string]int{}
	for _, member := range n.children {
		name := strings.ToLower(member.key)
		switch {
		case d.problems.full():
			return
		case known[name] == nil:
			d.failf(member, key, "unknown key %.100q%s", member.key, advise(name, slices.Sorted(maps.Keys(known))))
		case lines[name] != 0:
			d.failf(member, key, "duplicate key %q; it is also on line %d", member.key, lines[name])
		default:
			lines[name] = member.line
			d.decode(member, strings.TrimPrefix(key+"."+name, "."), known[name])
		}
	}
}

// advise says where a key belongs, or else what it may have been meant to be.
func advise(name string, known []string) string {
	var task Task
	for _, home := range []struct {
		where string
		value any
	}{
		{"in a task, or under defaults", &task},
		{"in an entry of tasks that has from", &Dataset{}},
		{"at the top of a fleet file", &Fleet{}},
		{"under policy", &task.Spec.Policy},
		{"under recovery", &task.Spec.Recovery},
		{"under automode", &agent.Automode{}},
	} {
		if fieldsOf(reflect.ValueOf(home.value).Elem())[name] != nil {
			return "; it belongs " + home.where
		}
	}
	if hint := suggest.Hint(name, known); hint != "" {
		return hint
	}
	return "; the keys here are " + strings.Join(known, ", ")
}

// String describes the node for a message.
func (n *node) String() string {
	if n.kind == scalar {
		return fmt.Sprintf("%.40q", n.text)
	}
	return string(n.kind)
}
