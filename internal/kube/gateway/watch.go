package gateway

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// protobufMagic starts each object that the API server encodes as protobuf.
const protobufMagic = "k8s\x00"

// errClusterLeft is why an upstream ends when its route is led to another cluster.
var errClusterLeft = errors.New("unwilt: this context now leads to another cluster, so all must be listed again")

func isWatch(request *http.Request) bool {
	if !strings.Contains(request.URL.RawQuery, "watch=") {
		return false
	}
	watches, _ := strconv.ParseBool(request.URL.Query().Get("watch"))
	return watches
}

// watchBody is a watch that ends with a "410 Expired" event if its cluster is left. After a plain end, a client such
// as k9s would resume from the old cluster's resourceVersion. The new one accepts that, and says nothing until its
// own count has got as far, so the client would go on showing the old cluster.
type watchBody struct {
	io.ReadCloser
	upstream    context.Context
	contentType string
	// farewell is what is left of the last event, once the cluster has been left.
	farewell io.Reader
}

func (b *watchBody) Read(buffer []byte) (int, error) {
	if b.farewell != nil {
		return b.farewell.Read(buffer)
	}
	n, err := b.ReadCloser.Read(buffer)
	if err != nil && errors.Is(context.Cause(b.upstream), errClusterLeft) {
		b.farewell = bytes.NewReader(expiredEvent(b.contentType))
		return n, nil
	}
	return n, err
}

// expiredEvent encodes the last event as the stream has the others. Values of these types always encode.
func expiredEvent(contentType string) []byte {
	status := failure(http.StatusGone, metav1.StatusReasonExpired, errClusterLeft.Error())
	event := metav1.WatchEvent{Type: string(watch.Error)}
	if !strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		event.Object.Raw, _ = json.Marshal(status)
		line, _ := json.Marshal(event)
		return append(line, '\n')
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: status.APIVersion, Kind: status.Kind}}
	envelope.Raw, _ = status.Marshal()
	object, _ := envelope.Marshal()
	event.Object.Raw = append([]byte(protobufMagic), object...)
	frame, _ := event.Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}
