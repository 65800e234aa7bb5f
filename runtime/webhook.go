package runtime

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

const shortestWebhookKey = 16

// Webhook returns a Decider that posts the approval as JSON, and expects 200
// with a decision such as {"decision": "allow"}. The request is signed as
// Standard Webhooks describes; the secret is "whsec_" and base64, or plain text.
func Webhook(address, secret string) (Decider, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, agent.Errorf(agent.ErrInvalid, "the webhook's address is not an http or https URL")
	}
	key := []byte(secret)
	if encoded, ok := strings.CutPrefix(secret, "whsec_"); ok {
		var err error
		if key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			return nil, agent.Errorf(agent.ErrInvalid, "the webhook's secret is not base64 after whsec_")
		}
	}
	if len(key) < shortestWebhookKey {
		return nil, agent.Errorf(agent.ErrInvalid, "the webhook's secret needs at least %d bytes", shortestWebhookKey)
	}
	// A redirect would send the approval to an address that nobody configured.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return func(ctx context.Context, approval agent.Approval) (decision agent.Decision, err error) {
		body, timestamp := codec.MustMarshal(approval), strconv.FormatInt(time.Now().Unix(), 10)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
		if err != nil {
			return decision, err
		}
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", approval.ID, timestamp, body)
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Webhook-Id", approval.ID)
		request.Header.Set("Webhook-Timestamp", timestamp)
		request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		response, err := client.Do(request)
		if err != nil {
			return decision, errors.Unwrap(err) // without the URL, which may hold a token
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return decision, fmt.Errorf("the webhook answered with status %d", response.StatusCode)
		}
		answer, err := io.ReadAll(io.LimitReader(response.Body, 2*agent.MaxDecisionBytes))
		if err != nil {
			return decision, err
		}
		err = codec.Unmarshal(answer, &decision)
		return decision, err
	}, nil
}
