#include "tests/unit/unit.h"

#include <pthread.h>

#include "common/lib/loop/work_thread.h"

enum { ITEM_COUNT = 1000 };

static uv_loop_t loop;
static struct work_thread *thread;
static size_t work_count, done_count;

static struct item {
    pthread_t work_thread_id;
    size_t work_index;
} items[ITEM_COUNT];

static int create_thread(void **)
{
    work_count = done_count = 0;
    int status = uv_loop_init(&loop);
    thread = work_thread_create(&loop);
    return status;
}

static void destroy_thread(void)
{
    work_thread_destroy(thread);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

static void run_item(void *context)
{
    *(struct item *)context = (struct item){pthread_self(), work_count++};
}

static void check_item(void *context)
{
    const struct item *item = context;
    assert_false(pthread_equal(item->work_thread_id, pthread_self()));
    assert_int_equal(item->work_index, done_count);
    assert_ptr_equal(item, &items[done_count++]);
}

static void submit_all_items(void)
{
    for (size_t i = 0; i < ITEM_COUNT; i++)
        work_thread_submit(thread, run_item, check_item, &items[i]);
}

static void submit_next_item(void *context)
{
    check_item(context);
    if (done_count < ITEM_COUNT)
        work_thread_submit(thread, run_item, submit_next_item, &items[done_count]);
}

TEST(items_run_off_the_loop_and_complete_on_it_in_order)
{
    submit_all_items();
    assert_int_equal(done_count, 0);
    while (work_thread_is_busy(thread))
        uv_run(&loop, UV_RUN_ONCE);
    assert_int_equal(done_count, ITEM_COUNT);
    destroy_thread();
}

TEST(wait_completes_the_items_that_callbacks_submit)
{
    work_thread_submit(thread, run_item, submit_next_item, items);
    work_thread_wait(thread);
    assert_int_equal(done_count, ITEM_COUNT);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(done_count, ITEM_COUNT);
    destroy_thread();
}

TEST(destroy_completes_pending_items)
{
    submit_all_items();
    destroy_thread();
    assert_int_equal(done_count, ITEM_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(items_run_off_the_loop_and_complete_on_it_in_order, create_thread),
        cmocka_unit_test_setup(wait_completes_the_items_that_callbacks_submit, create_thread),
        cmocka_unit_test_setup(destroy_completes_pending_items, create_thread),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
