#include "io/channel_fit.h"

#include <math.h>

/* A few thousand pixels fix two numbers well enough. A prime count meets every column. */
#define MOST_PIXELS 8191

static double sample_at(channel_view v, int channels, size_t pixels, int channel, size_t pixel)
{
    size_t c = (size_t)(v.reversed && channels > 2 && channel < 3 ? 2 - channel : channel);
    return tensor_double_at(v.tensor,
                            v.interleaved ? pixel * (size_t)channels + c : c * pixels + pixel);
}

channel_fit fit_channels(channel_view ours, channel_view theirs, int channels, size_t pixels)
{
    channel_fit fit = {0};
    size_t count = MIN(pixels, MOST_PIXELS);
    double left = 0, spread = 0, n = (double)count;
    for (int c = 0; c < channels; c++) {
        double x0 = sample_at(ours, channels, pixels, c, 0),
               y0 = sample_at(theirs, channels, pixels, c, 0);
        double x = 0, y = 0, xx = 0, xy = 0, yy = 0;
        for (size_t i = 0; i < count; i++) {
            size_t pixel = i * pixels / count;
            double a = sample_at(ours, channels, pixels, c, pixel) - x0;
            double b = sample_at(theirs, channels, pixels, c, pixel) - y0;
            x += a;
            y += b;
            xx += a * a;
            xy += a * b;
            yy += b * b;
        }
        xx -= x * x / n;
        xy -= x * y / n;
        yy -= y * y / n;
        fit.gain[c] = xx > 0 && xy > 0 ? xy / xx : 0;
        fit.offset[c] = y0 + y / n - fit.gain[c] * (x0 + x / n);
        left += fit.gain[c] > 0 ? yy - fit.gain[c] * xy : INFINITY;
        spread += yy;
    }
    fit.residual = isfinite(left) && spread > 0 ? sqrt(MAX(left, 0) / spread) : INFINITY;
    return fit;
}
