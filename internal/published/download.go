package published

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// patience is how long a server may say nothing.
const patience = time.Minute

// download leaves the whole file at path, or nothing. What has come so far stays beside it,
// with the server's mark of its version, so that only the same file is resumed.
func (f Fetcher) download(ctx context.Context, url, path, licence string) error {
	if disk.Exists(path) {
		return nil
	}
	release, err := disk.Await(ctx, path, func() { f.note("waiting for another job to download %s", path) })
	if err != nil {
		return err
	}
	defer release()
	if disk.Exists(path) {
		return nil
	}
	part, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer part.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(errors.New("the server has stopped answering")) })
	defer silence.Stop()
	response, have, err := request(ctx, url, part, path+".version")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	f.note("downloading %s; its licence is %s", url, licence)

	total := have + response.ContentLength
	if response.ContentLength < 0 {
		total = 0
	}
	for err == nil {
		var n int64
		n, err = io.CopyN(part, response.Body, 1<<18)
		if silence.Reset(patience); f.Progress != nil {
			have += n
			f.Progress(have, total)
		}
	}
	if !errors.Is(err, io.EOF) { // a body that is cut short gives io.ErrUnexpectedEOF
		return err
	}
	if err := errors.Join(part.Sync(), part.Close()); err != nil {
		return err
	}
	_ = os.Remove(path + ".version")
	return os.Rename(part.Name(), path)
}

// request asks for the rest of a file, and leaves part where the answer starts.
func request(ctx context.Context, url string, part *os.File, versionPath string) (_ *http.Response, have int64, err error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, 0, err
	}
	r.Header.Set("Accept-Encoding", "identity")
	if have, err = part.Seek(0, io.SeekEnd); err != nil {
		return nil, 0, err
	}
	if version, _ := os.ReadFile(versionPath); have > 0 && len(version) > 0 {
		have-- // so that the range is never empty
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-", have))
		r.Header.Set("If-Range", string(version))
	}
	response, err := http.DefaultClient.Do(r)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, 0, fmt.Errorf("this machine seems to be offline (%w)", failure)
	} else if err != nil {
		return nil, 0, err
	}
	switch h := response.Header; {
	case response.StatusCode == http.StatusPartialContent && strings.HasPrefix(h.Get("Content-Range"), fmt.Sprintf("bytes %d-", have)):
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("the server answers %s", response.Status)
	case strings.HasPrefix(h.Get("Content-Type"), "text/html"):
		err = errors.New("the server sends a web page, not the file")
	default:
		if have, err = 0, part.Truncate(0); err == nil {
			err = disk.WriteBytes(versionPath, []byte(cmp.Or(h.Get("ETag"), h.Get("Last-Modified"))))
		}
	}
	if err == nil {
		_, err = part.Seek(have, io.SeekStart)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, 0, err
	}
	return response, have, nil
}
