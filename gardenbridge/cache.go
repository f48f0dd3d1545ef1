package gardenbridge

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	v8 "github.com/unwilt/unwilt/gardenbridge/internal/v8"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

const (
	maxCacheSize         = 32 * textfile.MiB
	defaultCacheLifetime = time.Hour
)

var errNotStatus = errors.New("it does not hold a provider's status")

// CacheDir returns the folder in which Garden caches the status of each provider.
func CacheDir(project string) string {
	return filepath.Join(project, gardenDir, "cache", "provider-statuses")
}

// CachePath returns the file in which Garden 0.12.50 and later cache the status of a provider.
func CachePath(project, provider string) string {
	return filepath.Join(CacheDir(project), provider+".json")
}

// CacheLifetime returns for how long Garden uses a cached status. As in Garden, a GARDEN_CACHE_TTL of 0
// means the default, and a negative one that nothing is used.
func CacheLifetime(getenv func(string) string) time.Duration {
	seconds, err := strconv.ParseInt(getenv("GARDEN_CACHE_TTL"), 10, 64)
	if err != nil || seconds == 0 {
		return defaultCacheLifetime
	}
	return time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second
}

// Cache is one provider's cached status.
type Cache struct {
	// Environment is known only from the file names of Garden 0.12.49 and earlier.
	Path, Provider, Environment string
	ResolvedAt, ModTime         time.Time
	Outputs                     outputs.Set
	// ConfigHash stands for the provider's config when the file was written; "" if the file has none.
	ConfigHash string
	// Writable says that the file has just the fields that Garden writes, so that Correct loses nothing.
	Writable bool

	digest [sha256.Size]byte
}

// ReadCache reads a cache file. Its errors give the cause without the path; a missing file matches
// fs.ErrNotExist. Garden writes the file in place, so an error may last only a moment.
func ReadCache(path string) (*Cache, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, textfile.Cause(err)
	}
	data, err := textfile.Read(path, maxCacheSize)
	if err != nil {
		return nil, err
	}
	value, err := v8.Decode(data)
	if err != nil {
		return nil, err
	}
	status, _ := value.(map[string]any)
	resolvedAt, dated := status["resolvedAt"].(time.Time)
	values, isObject := status["outputs"].(map[string]any)
	if !dated || resolvedAt.Year() < 0 || resolvedAt.Year() > 9999 || !isObject && status["outputs"] != nil {
		return nil, errNotStatus
	}
	c := &Cache{
		Path:       path,
		ResolvedAt: resolvedAt,
		ModTime:    info.ModTime(),
		Outputs:    outputs.Set{},
		Writable:   fitsStatus(status),
		digest:     sha256.Sum256(data),
	}
	c.ConfigHash, _ = status["configHash"].(string)
	c.Provider, c.Environment, _ = strings.Cut(strings.TrimSuffix(filepath.Base(path), ".json"), ".")
	for name, output := range values {
		text, err := json.Marshal(output)
		if err != nil {
			return nil, errNotStatus
		}
		c.Outputs.Put(name, text)
	}
	return c, nil
}

// Evict deletes the file if it still holds the bytes that were read. A file that is gone, or that Garden has
// rewritten since, is no error.
func (c *Cache) Evict() (removed bool, err error) {
	data, err := textfile.Read(c.Path, maxCacheSize)
	if err == nil {
		if sha256.Sum256(data) != c.digest {
			return false, nil
		}
		// A rewrite in this instant is lost, which costs Garden one more cache miss.
		err = textfile.Cause(os.Remove(c.Path))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
