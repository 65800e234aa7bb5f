package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/custody"
)

// A tenant's library and its wider grants are in etcd, and each node keeps its
// store in line with them. Every node holds them all, so they are bounded.
const (
	maxItemBytes    = 256 << 10
	maxLibraryBytes = 8 << 20
	maxGrants       = 5000
)

func itemKeys(kind custody.Kind, tenant string) string {
	return sharedKeys + string(kind) + "/" + tenant + "/"
}

func library(t *actors.Tenant) autohand.Skills { return autohand.ShelfAt(t.Dir()).Skills() }

func (n *node) Share(ctx context.Context, tenant *actors.Tenant, kind custody.Kind, id string, value []byte) error {
	t, err := n.current()
	if err == nil {
		err = n.share(ctx, t, itemKeys(kind, tenant.Store.Name), id, value)
	}
	if err != nil {
		return err
	}
	return n.applyItems(tenant)
}

func (n *node) share(ctx context.Context, t *term, dir, id string, value []byte) error {
	total := len(value)
	for other, item := range n.shared.list(dir) {
		if other != id {
			total += len(item.value)
		}
	}
	op := clientv3.OpDelete(n.etcd.key(dir, id))
	if value != nil {
		if op = clientv3.OpPut(n.etcd.key(dir, id), string(value)); len(value) > maxItemBytes || total > maxLibraryBytes {
			return agent.Errorf(agent.ErrInvalid, "%s does not fit: in a cluster, a skill is at most %d KiB, and a library %d MiB", id, maxItemBytes>>10, maxLibraryBytes>>20)
		}
	}
	// Deleting what is not there would give no revision to wait for.
	revision, err := n.write(ctx, t, op, n.roomReport(t))
	if err != nil {
		return err
	}
	return n.shared.await(ctx, revision)
}

func (n *node) CheckGrants(t *actors.Tenant) error {
	if len(n.shared.list(itemKeys(custody.Grant, t.Store.Name))) >= maxGrants {
		return agent.OverQuota(time.Minute, "the tenant has %d decisions remembered beyond their sessions, which is a cluster's limit; revoke some", maxGrants)
	}
	return nil
}

// sharedGrant shortens what is only for people to read. A grant is found by its ID.
func sharedGrant(grant agent.Grant) []byte {
	grant.Subject, grant.By = fmt.Sprintf("%.1000s", grant.Subject), fmt.Sprintf("%.300s", grant.By)
	return codec.MustMarshal(grant)
}

// grantWrites returns those for a checkpoint's transaction. Any that it has no room for are made now.
func (n *node) grantWrites(t *term, tenant string, grants []agent.Grant) (last []clientv3.Op, err error) {
	latest := map[string]clientv3.Op{}
	for _, grant := range grants {
		latest[grant.ID] = clientv3.OpPut(n.etcd.key(itemKeys(custody.Grant, tenant), grant.ID), string(sharedGrant(grant)))
	}
	for batch := range slices.Chunk(slices.Collect(maps.Values(latest)), batchSize/2) {
		if last != nil && err == nil {
			_, err = n.write(t.ctx, t, last...)
		}
		last = batch
	}
	return last, err
}

// applyItems does nothing unless they have changed.
func (n *node) applyItems(t *actors.Tenant) error {
	a, grantKeys, skillKeys := n.account(t), itemKeys(custody.Grant, t.Store.Name), itemKeys(custody.Skill, t.Store.Name)
	a.applying.Lock()
	defer a.applying.Unlock()
	if version := n.shared.version(grantKeys); version != a.grants {
		var grants []agent.Grant
		for _, item := range n.shared.list(grantKeys) {
			var grant agent.Grant
			if codec.Unmarshal(item.value, &grant) == nil && grant.ID != "" {
				grants = append(grants, grant)
			}
		}
		if len(grants) > 0 || t.Store.Exists() {
			if err := t.Store.ReplaceWideGrants(grants); err != nil {
				return err
			}
		}
		a.grants = version
	}
	if version := n.shared.version(skillKeys); version != a.skills {
		if err := replaceSkills(library(t), n.shared.list(skillKeys)); err != nil {
			return err
		}
		a.skills = version
	}
	return nil
}

func replaceSkills(folder autohand.Skills, wanted map[string]entry) (err error) {
	for _, skill := range folder.List() {
		if item, stays := wanted[skill.Name]; !stays {
			err = errors.Join(err, folder.Remove(skill.Name))
		} else if string(item.value) == skill.Content {
			delete(wanted, skill.Name)
		}
	}
	for _, item := range wanted {
		if bundle, invalid := autohand.NewBundle(string(item.value)); invalid == nil {
			err = errors.Join(err, folder.Put(bundle))
		}
	}
	return err
}

// bringItems gives the cluster those of a data directory that was used alone, where
// it has none by their names.
func (n *node) bringItems(t *term, tenant *actors.Tenant) (err error) {
	bring := func(kind custody.Kind, id string, value []byte) {
		dir := itemKeys(kind, tenant.Store.Name)
		if _, has := n.shared.get(dir, id); !has && err == nil {
			err = n.share(t.ctx, t, dir, id, value)
		}
	}
	for _, skill := range library(tenant).List() {
		bring(custody.Skill, skill.Name, []byte(skill.Content))
	}
	for paging := (agent.Paging{}); ; {
		page, readErr := tenant.Store.Grants(paging)
		for _, grant := range page.Items {
			if grant.Scope != agent.ScopeSession {
				bring(custody.Grant, grant.ID, sharedGrant(grant))
			}
		}
		if paging.After = page.Next; page.Next == "" {
			return errors.Join(err, readErr)
		}
	}
}
